"""The keys of `train` and of the estimators: which are the parser's, and the job that the others make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from bigs.api.automatic import automatic_job_keys, automatic_parser_entries, said_in_keys
from bigs.data.readers import ParserOptions
from bigs.data.schema import Label
from bigs.data.table import Table
from bigs.errors import BigsError, did_you_mean
from bigs.modules.learning.learner import Learner
from bigs.parameters import Configurable, Entry, Value
from bigs.progress import current_progress
from bigs.run.jobfile import COST_FUNCTIONS, PROCESSES, VALIDATIONS, Job, single_stage_job
from bigs.run.jobfile.classes import simple_name
from bigs.run.jobfile.keys import STAGE_KEYS
from bigs.run.jobfile.short_keys import users_keys
from bigs.run.stages.stages import Stage

HOLDOUT_ROWS = 100_000
_CLASSIFIER, _REGRESSOR = "LogRegressionCostFunction", "SquaredCostFunction"
_AS_A_NUMBER = "To predict a number, add: --set labelType=number"
_ARGUMENTS = {"auto": "True", "threads": "N", "memory": "SIZE", "store": "FILE"}


class TrainKeys:
    """Making it refuses, before the data is read, keys that would be wrong whatever its label."""

    def __init__(self, entries: Sequence[Entry], auto: bool = False) -> None:
        self._is_automatic = auto
        self.parser_entries: list[Entry] = []
        self._job_entries: list[Entry] = []
        users = users_keys(entries)
        for entry in entries:
            is_parsers = (
                entry.key.startswith("parser.") or entry.key in ParserOptions.parameters().keys() - users
            )
            if is_parsers:
                self.parser_entries.append(replace(entry, key=entry.key.removeprefix("parser.")))
            if not is_parsers or entry.key == "seed":
                self._job_entries.append(entry)
        if auto:
            self.parser_entries = automatic_parser_entries(self.parser_entries)
        ParserOptions.configured(self.parser_entries)
        self._given = {simple_name(entry.key): entry for entry in self._job_entries if entry.key not in users}
        self._process = simple_name(self._given["proc"].text) if "proc" in self._given else "Sgd"
        self._chooses_loss = self._process == "Sgd" and "costFunction" not in self._given
        self._stage = self._checked_stage()

    def _checked_stage(self) -> Stage:
        for entry in self._job_entries:
            if entry.key in ("input.table", "output.table"):
                raise entry.error(f"train names its own table, so leave {entry.key} out.")
        if self._process in PROCESSES and not issubclass(PROCESSES[self._process], Learner):
            raise self._given["proc"].error(f"{self._process} does not train. Use predict or evaluate.")
        errors = []
        # The label is not read yet, so the keys may suit either default.
        for cost_function in ["auto"] if self._is_automatic else [_CLASSIFIER, _REGRESSOR]:
            try:
                return self._job("train", "t", 0, {"Sgd.costFunction": cost_function}).stages()[0]
            except BigsError as error:
                errors.append(error)
        for entry in self._job_entries:
            if f'unknown key "{entry.key}"' in str(errors[0]) and (hint := _hint(entry.key)):
                raise entry.error(f'unknown key "{entry.key}".{hint}')
        is_named = not self._chooses_loss or any(_CLASSIFIER in entry.key for entry in self._job_entries)
        raise errors[0] if is_named else BigsError(str(errors[0]).replace(f"{_CLASSIFIER}.", ""))

    def job(self, name: str, table: Table) -> Job:
        """With the keys that were left out chosen for this table. The user is told of them."""
        if self._chooses_loss and table.schema.label is None:
            raise BigsError(
                f"{table.name} was read with no label, so it can only be clustered. Name the label with --label, "
                "or add: --set proc=OnlineKmeans --set numberOfCentroids=auto"
            )
        chosen = self._automatic_keys(table) if self._is_automatic else self._plain_keys(table)
        return self._job(name, table.name, table.rows, chosen)

    def names_only_regressors(self) -> bool:
        if self._chooses_loss:
            return self._is_automatic and any(entry.key == "exposure" for entry in self.parser_entries)
        algorithms = [setting.algorithm for setting in self._stage.settings]
        return all(algorithm and algorithm.purpose == "regressor" for algorithm in algorithms)

    def _automatic_keys(self, table: Table) -> dict[str, Value]:
        label, keys = table.schema.label, automatic_job_keys(self._stage, table, self._given)
        said = said_in_keys(self.parser_entries, keys, table.schema)
        if self._chooses_loss and label and _may_be_a_number(label) and not table.schema.roles.exposure:
            said += f'\nThe label "{label.name}" is taken as classes. {_AS_A_NUMBER}'
        current_progress.get().info(said)
        return keys

    def _plain_keys(self, table: Table) -> dict[str, Value]:
        label = table.schema.label
        if label is None or not self._chooses_loss:
            return {}
        if label.is_class:
            cost_function, reason = _CLASSIFIER, "a class, so this is logistic regression"
        else:
            cost_function, reason = _REGRESSOR, "a number, so this is least squares"
        said = f'The label "{label.name}" is {reason} ({cost_function}).'
        if _may_be_a_number(label):
            said += f" {_AS_A_NUMBER}"
        if table.schema.indices is None:
            said += "\nFor a more accurate model, with curves and pairs, add: --auto"
        current_progress.get().info(said)
        return {"Sgd.costFunction": cost_function}

    def _job(self, name: str, table: str, rows: int, chosen: Mapping[str, Value]) -> Job:
        defaults = {"proc": "Sgd", "validation": self._validation(rows), "input.table": table, **chosen}
        return single_stage_job(name, self._job_entries, defaults)

    def _validation(self, rows: int) -> str:
        """By the size of the table, unless the keys given belong to another validation."""
        keys = {key for cls in VALIDATIONS.values() for key in cls.parameters() if key in self._given}
        named = [name for entry in self._job_entries if (name := entry.key.partition(".")[0]) in VALIDATIONS]
        by_size = "Holdout" if rows >= HOLDOUT_ROWS else "CrossValidation"
        candidates = (*named, by_size, "CrossValidation", "Holdout", "Bootstrapping")
        return next((name for name in candidates if keys <= VALIDATIONS[name].parameters().keys()), by_size)


def _may_be_a_number(label: Label) -> bool:
    return label.is_class and label.is_numeric and len(label.values) > 2


def _hint(key: str) -> str:
    """For a key without its class: what it belongs to, or how it is spelled."""
    if key in _ARGUMENTS:
        return f" It is the option --{key}, or in Python the argument {key}={_ARGUMENTS[key]}."
    families: dict[str, Mapping[str, type[Configurable]]]
    families = {"proc": PROCESSES, "costFunction": COST_FUNCTIONS, "validation": VALIDATIONS}
    classes = {f"{kind}={name}": cls for kind, family in families.items() for name, cls in family.items()}
    if owners := [choice for choice, cls in classes.items() if key in cls.parameters()]:
        return f" It goes with --set {' or '.join(owners[:3])}."
    known = [*STAGE_KEYS, *ParserOptions.parameters()]
    known += [name for cls in classes.values() for name in cls.parameters()]
    return "" if "." in key else did_you_mean(key, known)
