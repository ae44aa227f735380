"""The public `Model`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from bigs.api import files
from bigs.api.arguments import FilePath, Keys, entries_of, source_of
from bigs.api.summary import Summary, summary_of
from bigs.errors import BigsError
from bigs.model.file import from_bytes, to_bytes
from bigs.model.target import same_label
from bigs.model.trained import TrainedModel

if TYPE_CHECKING:
    from bigs.api.scoring import Scoring

_ZIP_MAGIC = b"PK"


class Model:
    """A trained model, from `train`, `Store.model` or `Model.load`.

    Its methods take a file, a folder, an array, a sparse matrix or a data frame, and match the columns by
    name, or by position where they have no names. `keys` are parser keys.
    """

    def __init__(
        self, trained: TrainedModel, code: FilePath | None = None, summary: Summary | None = None
    ) -> None:
        self._trained, self._code = trained, None if code is None else Path(code)
        self.summary = summary
        """The validation of a model that `train` returned. None for any other."""

    @classmethod
    def load(cls, path: FilePath, *, code: FilePath | None = None) -> Self:
        """Read a model file, which runs no code. `code` is the file of your own class, if that predicts."""
        return cls(read_model(path), code)

    def save(self, path: FilePath) -> None:
        """Write the model file, whole or not at all."""
        files.write(path, [to_bytes(self._trained)])

    @property
    def classes(self) -> NDArray[Any] | None:
        """A classifier's classes, as numbers or booleans if they all are, in the order of `predict_proba`'s columns."""
        if not (names := self._trained.target.classes):
            return None
        if [name.lower() for name in names] == ["false", "true"]:
            return np.array([False, True])
        values = [same_label(name) for name in names]
        numbers = [value for value in values if isinstance(value, float)]
        if len(set(numbers)) < len(names):
            return np.array(names, object)
        return np.array(
            numbers, np.int64 if all(n.is_integer() and abs(n) < 2**53 for n in numbers) else float
        )

    @property
    def features(self) -> list[str]:
        """The name of each row of `parameters`, without the bias."""
        return self._trained.features.names()

    @property
    def parameters(self) -> NDArray[np.float64]:
        """In the data's units: (d + 1,) or (d + 1, K) with the bias last, or centroids as columns (d, K)."""
        return self._trained.parameters().copy()

    def predict(self, data: Any, *, keys: Keys = ()) -> NDArray[Any]:
        """For each row, one of `classes`, a number, or the index of a cluster."""
        scoring = _scoring(self._trained, self._code, data, keys)
        batches = [batch.values for batch in scoring.predictions()]
        values = np.concatenate(batches or [np.empty(0)])
        if self._trained.target.purpose == "regressor":
            return values
        classes, indices = self.classes, values.astype(np.int64)
        return indices if classes is None else classes[indices]

    def predict_proba(self, data: Any, *, keys: Keys = ()) -> NDArray[np.float64]:
        """The probability of each of `classes`, shaped (rows, classes)."""
        _require_probabilities(self._trained)
        scoring = _scoring(self._trained, self._code, data, keys)
        batches: list[Any] = [batch.probabilities for batch in scoring.predictions()]
        return np.concatenate(batches or [np.empty((0, len(self._trained.target.classes)))])

    def evaluate(self, data: Any, labels: Any = None, *, keys: Keys = ()) -> Summary:
        """The metrics on labelled data, as one stage with one setting and one split."""
        report = _scoring(self._trained, self._code, data, keys, labels).report()
        return summary_of(None, report["table"], [report])

    def __repr__(self) -> str:
        trained = self._trained
        return f"<bigs.Model {trained.cost_function}, {trained.schema.width:,} features>"


def write_predictions(
    model: Path, code: Path | None, data: Path, keys: Keys, to: files.Destination, probabilities: bool
) -> None:
    """From a model file and a data file to CSV, a batch at a time."""
    from bigs.api.predictions import as_csv

    trained = read_model(model)
    if probabilities:
        _require_probabilities(trained)
    batches = _scoring(trained, code, data, keys).predictions()
    files.write(to, as_csv(trained.target, batches, probabilities))


def read_model(path: FilePath) -> TrainedModel:
    try:
        with Path(path).open("rb") as file:
            content = file.read(len(_ZIP_MAGIC))
            # A data file given by mistake may be larger than the memory.
            content += file.read() if content == _ZIP_MAGIC else b""
    except OSError as error:
        raise BigsError(f"Cannot read the model {path}: {error.strerror}.") from error
    return from_bytes(content, str(path))


def _scoring(
    trained: TrainedModel, code: Path | None, data: Any, keys: Keys, labels: Any = None
) -> "Scoring":
    from bigs.api.scoring import Scoring

    algorithm = None
    if trained.form == "custom":
        from bigs.jobfile import algorithm_of

        algorithm = algorithm_of(trained, code)
    return Scoring(trained, algorithm, source_of(data, labels), entries_of(keys))


def _require_probabilities(trained: TrainedModel) -> None:
    if not trained.has_probabilities:
        from bigs.custom.base import has_probabilities
        from bigs.jobfile import COST_FUNCTIONS

        able = [name for name, cls in COST_FUNCTIONS.items() if has_probabilities(cls)]
        raise BigsError(
            f"A model trained with {trained.cost_function} has no probabilities. "
            f"These cost functions have them: {', '.join(able)}. So has naive Bayes."
        )
