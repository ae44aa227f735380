"""From a row's cells to its margins, and from those to its prediction and probabilities."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from bigs.errors import BigsError
from bigs.kernels.layout import Doubles
from bigs.model.formula import check_portable, formula_of
from bigs.model.sql.cells import Cells
from bigs.model.sql.dialects import DIALECTS, number, total
from bigs.model.sql.query import Query
from bigs.model.terms.plain import Indexed, Number
from bigs.model.terms.term import Axis, Term
from bigs.model.trained import TrainedModel

_MAX_INDEXED = 10_000


def to_sql(model: TrainedModel, table: str, dialect: str, keep: Sequence[str]) -> str:
    if dialect not in DIALECTS:
        raise BigsError(f'There is no SQL dialect "{dialect}". Choose from: {", ".join(DIALECTS)}.')
    if not all([table, *keep]):
        raise BigsError("The name of the table, or of a column to keep, is empty. Give its name.")
    check_portable(model, "SQL")
    query = Query(DIALECTS[dialect], table, model.schema)
    margins = _Margins(query, model).of_outputs()
    return query.select(keep, _results(query, model, margins))


class _Margins:
    def __init__(self, query: Query, model: TrainedModel) -> None:
        self._query, self._sql, self._model = query, query.dialect, model
        self._cells, self._formula = Cells(query, model.schema), formula_of(model)
        self._positions: dict[tuple[object, ...], str] = {}

    def of_outputs(self) -> list[str]:
        formula = self._formula
        values = [
            (self._scaled(line.term, *line.line_scaling), line.weights[0]) for line in formula.lines
        ] + self._indexed()
        offsets, margins = self._offsets(), []
        for output, bias in enumerate(formula.bias):
            terms = [f"CAST({number(bias)} AS DOUBLE PRECISION)"]
            terms += [f"{number(weights[output])} * {value}" for value, weights in values]
            terms += [self._interpolated(axes, table[..., output]) for axes, table in formula.tables]
            margin = self._bounded(total(terms, "\n    + "))
            margins.append(self._query.let(" + ".join([margin, *offsets])))
        return margins

    def _bounded(self, margin: str) -> str:
        if self._model.bounds is None:
            return margin
        z, (least, most) = self._query.let(margin), map(number, self._model.bounds)
        return f"CASE WHEN {z} < {least} THEN {least} WHEN {z} > {most} THEN {most} ELSE {z} END"

    def _offsets(self) -> list[str]:
        """NULL where `predict` would refuse the row."""
        roles = self._model.schema.roles
        offsets = [self._cells.number(roles.offset)] if roles.offset else []
        if roles.exposure:
            exposure = self._cells.number(roles.exposure)
            offsets.append(f"ln(CASE WHEN {exposure} > 0 THEN {exposure} END)")
        return offsets

    def _scaled(self, term: Term, shift: float, factor: float, fill: float, fill_before: bool = False) -> str:
        x = self._cells.feature(term)
        x = f"coalesce({x}, 0)" if fill_before else x
        x = f"({x} - {number(shift)})" if shift else x
        x = f"{x} * {number(factor)}" if factor != 1 else x
        x = f"coalesce({x}, {number(fill)})"
        if self._formula.threshold is None:
            return x
        # Halfway to the next float32, where the last bit of the engine's parsing cannot matter.
        threshold = np.float32(self._formula.threshold)
        bound = (float(threshold) + float(np.nextafter(threshold, np.float32(np.inf)))) / 2
        return f"CASE WHEN {x} > {number(bound)} THEN 1 ELSE 0 END"

    def _indexed(self) -> list[tuple[str, Doubles]]:
        """A LIBSVM feature is the column that is named by its index, and NULL is 0."""
        values = []
        for indexed in self._formula.sparse:
            term, weights = indexed.term, indexed.weights
            assert isinstance(term, Indexed)
            if len(term.slots) > _MAX_INDEXED:
                raise BigsError(
                    f"This model's {len(term.slots):,} features are too many for a table's columns. "
                    "Use the format onnx."
                )
            shift, factor, _ = self._model.features.scaling.everywhere
            for index, at in zip(term.slots, term.listed(weights.T), strict=True):
                x = self._scaled(Number(str(index), 0), shift[at], factor[at], 0, fill_before=True)
                values.append((x, weights[at]))
        return values

    def _position(self, axis: Axis) -> str:
        """The row's cell, plus the fraction of the way to the next."""
        key = axis.key
        if key not in self._positions:
            self._positions[key] = self._among_knots(axis) if axis.knots else self._among_levels(axis)
        return self._positions[key]

    def _among_levels(self, axis: Axis) -> str:
        level = self._cells.level(axis.source)
        if len(axis.levels) == axis.source.width:
            return level
        return self._query.let(self._sql.floor(self._sql.element(list(map(str, axis.cells_by_level)), level)))

    def _among_knots(self, axis: Axis) -> str:
        x, knots = self._cells.feature(axis.source), np.array(axis.knots, np.float32).tolist()
        cases = "".join(f"WHEN {x} < {number(knot)} THEN {cell} " for cell, knot in enumerate(knots[1:-1]))
        cell = self._query.let(f"CASE WHEN {x} IS NULL THEN 0 {cases}ELSE {len(knots) - 2} END")
        below = self._sql.element(list(map(repr, knots[:-1])), cell)
        gap = self._sql.element(_digits(np.diff(knots)), cell)
        return self._query.let(
            f"CASE WHEN {x} IS NULL THEN {len(knots)} WHEN {x} <= {number(knots[0])} THEN 0 "
            f"WHEN {x} >= {number(knots[-1])} THEN {len(knots) - 1} ELSE {cell} + ({x} - {below}) / {gap} END"
        )

    def _interpolated(self, axes: tuple[Axis, ...], table: Doubles) -> str:
        """The cell's weight, plus its differences to the next cells times the fractions of the way there."""
        positions = [self._position(axis) for axis in axes]
        cells = [self._sql.floor(p) if a.knots else p for a, p in zip(axes, positions, strict=True)]
        strides = [math.prod(table.shape[at:]) for at in range(1, len(axes))]
        index = " + ".join([*map("{} * {}".format, cells, strides), cells[-1]])
        terms = []
        for orders in product(*((0, 1) if axis.knots else (0,) for axis in axes)):
            weights, fractions = table, ""
            for at in np.flatnonzero(orders).tolist():
                weights = np.diff(weights, axis=at, append=weights.take([-1], axis=at))
                fractions += f" * ({positions[at]} - {cells[at]})"
            terms.append(self._sql.element(_digits(weights), index) + fractions)
        return total(terms)


def _digits(values: Doubles) -> list[str]:
    """Nine are all that float32 has."""
    return [f"{value:.9g}" for value in values.ravel().tolist()]


def _results(query: Query, model: TrainedModel, z: list[str]) -> list[tuple[str, str]]:
    sql, classes = query.dialect, model.target.classes
    if model.form != "centroids" and model.target.purpose != "classifier":
        means = {
            "log": f"CASE WHEN {z[0]} > 709.78 THEN {sql.double(math.inf)} ELSE {_exp(z[0])} END",
            "logit": f"CASE WHEN {z[0]} < -700 THEN 0 ELSE 1 / (1 + {_exp(f'-{z[0]}')}) END",
        }
        return [("prediction", means.get(model.link, z[0]))]
    if len(classes) == 2 and len(z) == 1:
        z = [f"(-{z[0]})", z[0]]
    top = query.let(sql.greatest(z))
    best = query.let(f"CASE {top} {' '.join(f'WHEN {margin} THEN {at}' for at, margin in enumerate(z))} END")
    if model.form == "centroids":
        return [("prediction", best)]
    names = " ".join(f"WHEN {at} THEN {sql.text(name)}" for at, name in enumerate(classes))
    results = [("prediction", f"CASE {best} {names} END")]
    if not model.has_probabilities:
        return results
    if model.link == "softmax":
        shares = [_exp(f"{margin} - {top}") for margin in z]
    elif model.link == "logistic":
        # Each sigmoid over a common factor, since all of them can underflow.
        shares = [
            f"{_exp(f'{_negative_part(margin)} - {_negative_part(top)}')} / (1 + {_exp(f'-abs({margin})')})"
            for margin in z
        ]
    else:
        shares = [
            f"CASE WHEN {margin} >= 1 OR {top} <= -1 AND {best} = {at} THEN 1 WHEN {margin} <= -1 THEN 0 "
            f"ELSE (1 + {margin}) / 2 END"
            for at, margin in enumerate(z)
        ]
    shares = list(map(query.let, shares))
    whole = query.let(f"CAST({total(shares)} AS DOUBLE PRECISION)")
    return results + [
        (f"p({name})", f"{share} / {whole}") for name, share in zip(classes, shares, strict=True)
    ]


def _exp(value: str) -> str:
    """PostgreSQL raises an error where a result underflows."""
    return f"CASE WHEN {value} < -700 THEN 0 ELSE exp({value}) END"


def _negative_part(value: str) -> str:
    return f"CASE WHEN {value} > 0 THEN 0 ELSE {value} END"
