"""What `train` chooses where its keys are silent."""

from collections.abc import Mapping, Sequence

from bigs.errors import BigsError, did_you_mean
from bigs.jobfile import COST_FUNCTIONS, PROCESSES, VALIDATIONS, single_stage_job
from bigs.jobfile.keys import STAGE_KEYS
from bigs.modules.learning.learner import Learner
from bigs.parameters import Configurable, Entry
from bigs.readers import ParserOptions
from bigs.table.table import Table

HOLDOUT_ROWS = 100_000
_CLASSIFIER, _REGRESSOR = "LogRegressionCostFunction", "SquaredCostFunction"


class Choices:
    """Sorts `train`'s keys into parser keys and job keys, and fills in the job keys that are left out."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        parser_keys = ParserOptions.parameters()
        self.parser_entries = [entry for entry in entries if entry.key in parser_keys]
        self.job_entries = [entry for entry in entries if entry.key not in parser_keys or entry.key == "seed"]
        self._given = {entry.key.rpartition(".")[2]: entry for entry in self.job_entries}
        self._process = self._given["proc"].text.rpartition(".")[2] if "proc" in self._given else "Sgd"

    def check(self) -> None:
        """Refuse, before the data is read, keys that would be wrong whatever its label."""
        ParserOptions.configured(self.parser_entries)
        for entry in self.job_entries:
            if entry.key in ("input.table", "output.table"):
                raise entry.error(f"train names its own table, so leave {entry.key} out.")
        if self._process in PROCESSES and not issubclass(PROCESSES[self._process], Learner):
            raise self._given["proc"].error(f"{self._process} does not train. Use predict or evaluate.")
        errors = []
        for cost_function in (_CLASSIFIER, _REGRESSOR):
            try:
                single_stage_job(
                    "train", self.job_entries, self._defaults(cost_function, 0) | {"input.table": "t"}
                )
                return
            except BigsError as error:
                errors.append(error)
        for entry in self.job_entries:
            if f'unknown key "{entry.key}"' in str(errors[0]) and (hint := _hint(entry.key)):
                raise entry.error(f'unknown key "{entry.key}".{hint}')
        raise errors[0]

    def defaults(self, table: Table) -> tuple[dict[str, str], str | None]:
        """The job keys for this table, and a sentence that says what was picked."""
        label = table.schema.label
        if self._process != "Sgd" or "costFunction" in self._given:
            return self._defaults(_CLASSIFIER, table.rows), None
        if label is None:
            raise BigsError(
                f"{table.name} was read with no label, so it can only be clustered. Name the label with --label, "
                "or add: --set proc=OnlineKmeans --set numberOfCentroids=3"
            )
        cost_function, name = (
            (_CLASSIFIER, "logistic regression") if label.is_class else (_REGRESSOR, "least squares")
        )
        kind = "a class" if label.is_class else "a number"
        sentence = f'The label "{label.name}" is {kind}, so this is {name} ({cost_function}).'
        if label.is_class and label.is_numeric and len(label.values) > 2:
            sentence += " To predict a number, add: --set labelType=number"
        return self._defaults(cost_function, table.rows), sentence

    def _defaults(self, cost_function: str, rows: int) -> dict[str, str]:
        return {"proc": "Sgd", "Sgd.costFunction": cost_function, "validation": self._validation(rows)}

    def _validation(self, rows: int) -> str:
        """By the size of the table, unless the keys given belong to another validation."""
        keys = {key for key in self._given if any(key in cls.parameters() for cls in VALIDATIONS.values())}
        named = [name for entry in self.job_entries if (name := entry.key.partition(".")[0]) in VALIDATIONS]
        by_size = "Holdout" if rows >= HOLDOUT_ROWS else "CrossValidation"
        candidates = (*named, by_size, "CrossValidation", "Holdout", "Bootstrapping")
        return next((name for name in candidates if keys <= VALIDATIONS[name].parameters().keys()), by_size)


def _hint(key: str) -> str:
    """For a key without its class: what it belongs to, or how it is spelled."""
    families: dict[str, Mapping[str, type[Configurable]]]
    families = {"proc": PROCESSES, "costFunction": COST_FUNCTIONS, "validation": VALIDATIONS}
    classes = {f"{kind}={name}": cls for kind, family in families.items() for name, cls in family.items()}
    if owners := [choice for choice, cls in classes.items() if key in cls.parameters()]:
        return f" It goes with --set {' or '.join(owners[:3])}."
    known = [*STAGE_KEYS, *ParserOptions.parameters()]
    known += [name for cls in classes.values() for name in cls.parameters()]
    return "" if "." in key else did_you_mean(key, known)
