"""What the estimators share: from their parameters to a job of one stage, and from that to a model."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from bigs.api.arguments import entries_of
from bigs.api.in_memory import fit_in_memory
from bigs.api.summary import best_setting
from bigs.engine.machine import usable_cores
from bigs.errors import BigsError
from bigs.jobfile import single_stage_job
from bigs.kernels.layout import Doubles
from bigs.model.trained import Predictions, TrainedModel
from bigs.parameters import Entry, spell
from bigs.sklearn._matrices import Matrix, scaled_rows, schema_of, shuffled_table
from bigs.table.roles import Roles
from bigs.table.schema import Label

_NOT_KEYS = (
    "proc",
    "costFunction",
    "classes",
    "positiveClass",
    "initialModel",
    "validation",
    "seed",
    "table",
)


class Estimator(BaseEstimator):  # type: ignore[misc]
    keys: Mapping[str, Any] | None
    random_state: Any
    n_threads: int | None
    _model: TrainedModel

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _checked(self, X: Any, y: Any = "no_validation", *, reset: bool, **options: Any) -> Any:
        if reset:
            self.__dict__.pop("_model", None)
        # Infinities are looked for later, in the rows as float32.
        dtypes = [np.float64, np.float32]
        return validate_data(
            self, X, y, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False, **options
        )

    def _train(
        self,
        X: Matrix,
        y: Doubles,
        weights: Doubles | None,
        label: Label | None,
        named: Mapping[str, str],
        defaults: Mapping[str, str],
    ) -> None:
        """Start from the fitted model, if any. `named` maps the estimator's parameters to job keys."""
        initial = getattr(self, "_model", None)
        values = {key: spell(getattr(self, name)) for name, key in named.items()}
        if initial:  # what auto chose stays, since one batch is little to choose by
            chosen = initial.cost_parameters
            values |= {key: spell(chosen[key]) for key in chosen if values.get(key) == "auto"}
        entries = [Entry(key, values[key], name) for name, key in named.items()]
        for entry in entries_of(self.keys or {}):
            if entry.key.rpartition(".")[2] in _NOT_KEYS or entry.key.rpartition(".")[2] in named.values():
                raise ValueError(f"keys cannot have {entry.key}, which the estimator's own arguments decide.")
            entries.append(entry)
        if self.n_threads is not None and self.n_threads < 1:
            raise ValueError(f"n_threads must be None or at least 1, not {self.n_threads}.")
        threads = self.n_threads or usable_cores()
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        notes: list[str] = []
        try:
            job = single_stage_job(
                type(self).__name__, entries, {**defaults, "seed": str(seed), "input.table": "X"}
            )
            roles = Roles(weight=None if weights is None else "sample_weight")
            schema = replace(initial.schema if initial else schema_of(X), label=label, roles=roles)
            has_folds = "auto" in values.get("regularization", "").lower()
            table = shuffled_table(X, y, weights, schema, seed, threads, has_folds)
            models = {1: initial} if initial else {}
            stage = fit_in_memory(job, [table], threads, lambda step: notes.extend(step.notes), models)[1]
        except BigsError as error:
            raise ValueError(str(error)) from None
        self._model, best = stage.model, best_setting(stage.report)
        category = ConvergenceWarning if best.get("converged") is False else UserWarning
        for note in dict.fromkeys([*job.warnings, *notes]):
            warnings.warn(note, category, stacklevel=4)

    def _fitted_input(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return self._checked(X, reset=False)

    def _predictions(self, X: Matrix) -> list[Predictions]:
        return [self._model.predict(rows) for rows in scaled_rows(X, self._model)]
