"""What the estimators share: from their parameters to a job of one stage, and from that to a model."""

import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state, check_X_y
from sklearn.utils.validation import check_is_fitted, validate_data

from bigs.api.arguments import entries_of, value_of
from bigs.api.in_memory import fit_in_memory
from bigs.api.train_keys import TrainKeys
from bigs.data.readers import ParserOptions
from bigs.data.roles import Roles, RoleValues
from bigs.data.schema import Label
from bigs.errors import BigsError
from bigs.kernels.layout import Doubles, Rows
from bigs.model.terms.encoder import Encoder
from bigs.model.trained import Predictions, TrainedModel
from bigs.parameters import Entry, Value
from bigs.report.summary import best_setting
from bigs.run.engine.machine import usable_cores
from bigs.sklearn._frames import first_table, is_frame, is_mixed_frame, matched_records, next_table
from bigs.sklearn._matrices import Matrix, ordered_records, schema_of, shuffled_table

_NOT_KEYS = (
    "proc", "costFunction", "classes", "positiveClass", "initialModel", "validation", "seed", "table",
    "label", "labelType", "renameLabels", "columns", "weight",
)  # fmt: skip
_TERM_KEYS = (
    "curves",
    "pairs",
    "increasing",
    "decreasing",
    "lines",
    "smooth",
    "bands",
    "maxPairs",
    "unpaired",
)
_CELL_KEYS = ("missing", "decimal")
"""The parser keys that predicting needs again, since a schema does not hold them."""


def learns_in_batches(estimator: "Estimator") -> bool:
    if estimator.auto:
        raise AttributeError(
            "partial_fit cannot go with auto=True, which makes its choices from all the rows. Use fit."
        )
    return True


class Estimator(BaseEstimator):  # type: ignore[misc]
    keys: Mapping[str, Any] | None
    random_state: Any
    n_threads: int | None
    auto: bool = False
    _model: TrainedModel
    _parser_entries: Sequence[Entry] | None = None
    """None if X is taken as a matrix of numbers, without the readers."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    @property
    def feature_names_(self) -> NDArray[np.object_]:
        check_is_fitted(self)
        features = self._model.features
        if self._parser_entries is None and not features.inputs and hasattr(self, "feature_names_in_"):
            return np.array(self.feature_names_in_, object)
        return np.array(self._model.feature_names(), object)

    def _is_left_to_auto(self, name: str) -> bool:
        default = inspect.signature(type(self)).parameters[name].default
        return bool(self.auto and getattr(self, name) == default)

    def _checked(self, X: Any, y: Any = "no_validation", *, reset: bool, **options: Any) -> Any:
        if reset:
            self.__dict__.pop("_model", None)
            if not isinstance(self.auto, bool | np.bool_):
                raise ValueError(f"auto must be True or False, not {self.auto!r}.")
            is_read = self.auto or any(map(_is_parser_key, self._given_entries())) or is_mixed_frame(X)
            self._parser_entries = () if is_read else None
        if self._parser_entries is None:
            # Infinities are looked for later, in the rows as float32.
            options |= {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}
            return validate_data(self, X, y, reset=reset, **options)
        if not is_frame(X):
            is_numeric = reset or all(column.kind == "numeric" for column in self._model.schema.columns)
            dtype = "numeric" if is_numeric else None
            X = check_array(X, "csr", dtype=dtype, ensure_all_finite=False, estimator=self, input_name="X")
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        if 0 in X.shape:
            raise ValueError(f"X has shape {X.shape}, and needs at least one row and one column.")
        if isinstance(y, str) and y == "no_validation":
            return X
        return X, check_X_y(np.zeros((X.shape[0], 1)), y, estimator=self, **options)[1]

    def _given_entries(self) -> list[Entry]:
        with _as_value_error():
            return entries_of(self.keys or {})

    def _entries(self, named: Mapping[str, str], initial: TrainedModel | None) -> list[Entry]:
        """Those of the parameters, and then those of `keys`."""
        named = {name: key for name, key in named.items() if not self._is_left_to_auto(name)}
        values = {key: value_of(getattr(self, name)) for name, key in named.items()}
        for name, key in named.items():
            if isinstance(values[key], tuple):
                raise ValueError(f"{name} takes one value. To try several, use GridSearchCV.")
        if initial:  # what auto chose stays, since one batch is little to choose by
            chosen = initial.cost_parameters
            values |= {key: value_of(chosen[key]) for key in chosen if values.get(key) == "auto"}
        given = self._given_entries()
        for entry in given:
            if entry.key.rpartition(".")[2] in (*_NOT_KEYS, *values) and not self._restates_loss(entry):
                raise ValueError(f"keys cannot have {entry.key}, which the estimator's own arguments decide.")
        return [*(Entry(key, values[key], name) for name, key in named.items()), *given]

    def _restates_loss(self, entry: Entry) -> bool:
        return False

    def _train(
        self,
        X: Matrix,
        y: Doubles,
        weights: Doubles | None,
        label: Label | None,
        named: Mapping[str, str],
        defaults: Mapping[str, Value],
    ) -> None:
        """Start from the fitted model, if any. `named` maps the estimator's parameters to job keys."""
        initial = getattr(self, "_model", None)
        if initial and initial.features.inputs:
            raise ValueError(
                "partial_fit cannot go on from curves, pairs or tf-idf, which were chosen from all the rows. "
                "Use fit."
            )
        entries = self._entries(named, initial)
        if self.n_threads == 0:
            raise ValueError("n_threads cannot be 0. Give a number of threads, or None or -1 for every core.")
        threads, name = self.n_threads or -1, type(self).__name__
        threads = threads if threads > 0 else max(usable_cores() + 1 + threads, 1)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        if self._parser_entries is not None and isinstance(self.random_state, Integral):
            seed = int(self.random_state)  # so that the model is that of `bigs.train`
        fixed = {**defaults, "seed": seed, "validation": "none"}
        notes: list[str] = []
        with _as_value_error():
            keys = TrainKeys(
                [*(Entry(key, value, name) for key, value in fixed.items()), *entries], self.auto
            )
            if self._parser_entries is None:
                roles = Roles(weight=None if weights is None else "sample_weight")
                schema = replace(initial.schema if initial else schema_of(X), label=label, roles=roles)
                has_folds = any(map(_needs_folds, entries))
                table = shuffled_table(X, y, weights, schema, seed, threads, has_folds)
            else:
                if initial:
                    table, notes = next_table(X, y, weights, label, keys.parser_entries, initial.schema)
                else:
                    table, notes = first_table(X, y, weights, label, keys.parser_entries)
                self._parser_entries = [entry for entry in keys.parser_entries if entry.key in _CELL_KEYS]
            job = keys.job(name, table.table)
            models = {1: initial} if initial else {}
            stage = fit_in_memory(job, [table], threads, lambda step: notes.extend(step.notes), models)[1]
        self._model, best = stage.model, best_setting(stage.report)
        category = ConvergenceWarning if best.get("converged") is False else UserWarning
        for note in dict.fromkeys([*job.warnings, *notes]):
            warnings.warn(note, category, stacklevel=4)

    def _fitted_input(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def _rows(self, X: Matrix) -> Iterator[tuple[Rows, RoleValues]]:
        """As the weights act on them, a block at a time."""
        schema, features, entries = self._model.schema, self._model.features, self._parser_entries
        with _as_value_error():
            parts = ordered_records(X, schema) if entries is None else matched_records(X, schema, entries)
            for block in map(Encoder(schema, features.plain_terms, "X"), parts):
                yield features.apply(block.rows), block.roles

    def _predictions(self, X: Matrix) -> list[Predictions]:
        return [self._model.predict(rows, roles) for rows, roles in self._rows(X)]


def _needs_folds(entry: Entry) -> bool:
    key = entry.key.rpartition(".")[2]
    return "auto" in entry.text.lower() if key == "regularization" else key in _TERM_KEYS


def _is_parser_key(entry: Entry) -> bool:
    return entry.key.removeprefix("parser.") in ParserOptions.parameters()


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except BigsError as error:
        raise ValueError(str(error)) from None
