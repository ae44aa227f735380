"""From each stage's entries to the checked stages. Loading, submitting and every worker do this alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from bigs.errors import SettingError, did_you_mean
from bigs.fit.cost_function import SgdAlgorithm, automatic_choices
from bigs.fit.validation.metrics import METRICS
from bigs.model.target import Purpose
from bigs.model.trained import TrainedModel
from bigs.modules.learning.learner import Learner
from bigs.modules.learning.sgd import SgdPredict
from bigs.modules.learning.sgd.functions import AutoCostFunction
from bigs.modules.learning.sgd.processes import Evaluator
from bigs.modules.validation import Validation
from bigs.parameters import Entry
from bigs.run.jobfile.classes import (
    COST_FUNCTIONS,
    PROCESSES,
    VALIDATIONS,
    Inheritance,
    same_class,
    simple_name,
)
from bigs.run.jobfile.keys import StageKeys, alternatives, single, values_of
from bigs.run.jobfile.properties import given_twice
from bigs.run.jobfile.sweeps import Sweep
from bigs.run.jobfile.user_modules import UserModules
from bigs.run.stages.stages import Setting, Stage

StageEntries = Mapping[int, Sequence[Entry]]
ReadModel = Callable[[int, Entry], TrainedModel | None]
"""A stage's model, given the entry that names its file."""


class Builder:
    def __init__(self, entries: StageEntries, modules: UserModules, read_model: ReadModel) -> None:
        self._modules, self._read_model = modules, read_model
        self._trained: dict[str, type[SgdAlgorithm]] = {}  # the nearest earlier learner's cost functions
        self._named = dict(COST_FUNCTIONS)  # and all that may be used without a further import
        self.warnings: list[str] = []
        self.stages = [self._stage(StageKeys(number, entries[number])) for number in sorted(entries)]

    def _stage(self, keys: StageKeys) -> Stage:
        proc = keys.require("proc")
        process = PROCESSES.find(proc, self._modules)
        stage = Stage(keys.number, (), keys.require("input.table").text, keys.text("output.table"))
        if issubclass(process, Learner):
            stage = self._learner(stage, keys, process, simple_name(proc.text))
        elif issubclass(process, Evaluator):
            stage = self._evaluator(stage, keys, process, simple_name(proc.text))
        else:
            raise proc.error(f"{proc.text} must extend a learner, SgdPredict or SgdCostEvaluator.")
        keys.refuse_unknown()
        return stage

    def _learner(self, stage: Stage, keys: StageKeys, learner: type[Learner], prefix: str) -> Stage:
        if entry := keys.take("model"):
            raise entry.error(f"{prefix} trains its own model. To go on from one, use {prefix}.initialModel.")
        sweep = Sweep(keys, learner, prefix, self._modules)
        validation = self._validation(keys)
        settings = sweep.settings()
        all_options = [s.process.options(s.algorithm) for s in settings if isinstance(s.process, Learner)]
        self._trained = {options.cost_function: type(options.algorithm) for options in all_options}
        is_chosen = self._trained.pop(AutoCostFunction.__name__, None) is not None
        purposes = {cls.purpose for cls in self._trained.values() if cls.purpose}
        if is_chosen:
            self._trained |= {cls.__name__: cls for cls in automatic_choices(AutoCostFunction()).values()}
        self._named |= self._trained
        if validation:
            self._check_predict_keys(keys)
        if len(purposes) > 1:
            raise sweep.given["costFunction"].entry.error(
                f"no metric ranks both {' and '.join(sorted(purposes))} cost functions. Give each kind a stage."
            )
        initial = sweep.given.get("initialModel")
        metric = _metric(keys, purposes.pop() if purposes else None)
        model = self._read_model(keys.number, initial.entry) if initial else None
        return replace(stage, settings=settings, validation=validation, metric=metric, model=model)

    def _validation(self, keys: StageKeys) -> Validation | None:
        entry = keys.take("validation")
        if entry is None or entry.text.lower() == "none":
            return None
        cls = VALIDATIONS.find(entry, self._modules)
        given = keys.take_class(cls, simple_name(entry.text))
        validation = cls.with_values(values_of(given))
        keys.check_required(validation, simple_name(entry.text))
        validation.predict_process = PROCESSES.short(validation.predict_process)
        if validation.predict_process != "SgdPredict":
            raise given["predictProcess"].entry.error(
                f'predictProcess must be SgdPredict, not "{validation.predict_process}". It can be left out.'
            )
        return validation

    def _check_predict_keys(self, keys: StageKeys) -> None:
        for key, given in keys.take_class(SgdPredict, "SgdPredict").items():
            if key != "costFunction":
                raise given.entry.error(
                    f"validation uses the models that it trains. Remove {given.entry.key}."
                )
            for entry in alternatives(given.entry):
                if COST_FUNCTIONS.short(entry.text) not in self._trained:
                    raise entry.error(
                        f"{entry.key} must be the stage's cost function, {' or '.join(self._trained)}, "
                        f'not "{entry.text}". It can be left out.'
                    )

    def _evaluator(self, stage: Stage, keys: StageKeys, evaluator: type[Evaluator], prefix: str) -> Stage:
        if (entry := keys.take("validation")) and entry.text.lower() != "none":
            raise entry.error(f"{prefix} trains nothing to validate. Move validation to the learner's stage.")
        given = keys.take_class(evaluator, prefix, *evaluator.other_prefixes)
        process, file = evaluator.with_values(values_of(given)), keys.take("model")
        if "model" in given:
            if file:
                raise given_twice(file, given["model"].entry)
            file = given["model"].entry
        process.model = file.text if file else None
        model = self._read_model(keys.number, file) if file else None
        if not (file or self._trained):
            raise keys.require("proc").error(
                f"{prefix} needs a model. Put a learner in an earlier stage, or name a model file in the key model."
            )
        if "costFunction" in given:
            entry = single(given["costFunction"].entry)
            process.cost_function = COST_FUNCTIONS.short(entry.text)
            classes = {process.cost_function: COST_FUNCTIONS.find(entry, self._modules)}
            self._named |= classes
            self._warn_of_another_class(
                entry, [model.cost_function] if model else [] if file else self._trained
            )
        elif model:
            if model.cost_function not in self._named:
                raise (file or keys.require("proc")).error(
                    f"the model was trained with the class {model.cost_function}, and a model file holds no code. "
                    f"Name the class in {prefix}.costFunction."
                )
            classes = {model.cost_function: self._named[model.cost_function]}
        else:
            classes = dict(self._named if file else self._trained)
        # A user's class may be named as a built-in one is, and then takes the keys.
        hidden = {simple_name(name) for name in classes if name not in COST_FUNCTIONS}
        values = {
            name: values_of(keys.take_class(cls, simple_name(name)))
            for name, cls in classes.items()
            if name not in hidden
        }
        try:
            process.check(None)
        except SettingError as error:
            raise keys.require("proc").error(str(error)) from error
        return replace(
            stage,
            settings=(Setting(1, {}, process),),
            metric=_metric(keys, None),
            model=model,
            algorithm_for=Inheritance(classes, process.cost_function, values),
        )

    def _warn_of_another_class(self, entry: Entry, trained: Sequence[str] | Mapping[str, object]) -> None:
        name = COST_FUNCTIONS.short(entry.text)
        if trained and not any(same_class(name, other) for other in trained):
            self.warnings.append(
                f"{entry.where}: the model is trained with {' or '.join(trained)}, so {name} inherits no parameters."
            )


def _metric(keys: StageKeys, purpose: Purpose | None) -> str | None:
    entry = keys.take("metric")
    if entry is None:
        return None
    known = METRICS[purpose] if purpose else sum(METRICS.values(), ())
    if entry.text.lower() not in known:
        raise entry.error(
            f"metric must be one of {', '.join(known)}{' for this learner' if purpose else ''}, "
            f'not "{entry.text}".{did_you_mean(entry.text, known)}'
        )
    return entry.text.lower()
