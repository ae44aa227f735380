"""From a row's cells to its margins, and from those to its prediction and probabilities."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

import numpy as np

from bigs.errors import BigsError
from bigs.kernels.layout import Doubles
from bigs.model.contributions import Contributions, name_of
from bigs.model.formula import check_portable, formula_of
from bigs.model.reasons import Reasons
from bigs.model.sql.cells import Cells
from bigs.model.sql.dialects import DIALECTS, Results, number, total
from bigs.model.sql.query import Query
from bigs.model.sql.reasons import ReasonColumns
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Indexed, Number
from bigs.model.terms.term import Axis, Formula, Term, WeightedTerm
from bigs.model.trained import TrainedModel

_MAX_INDEXED = 10_000


def to_sql(
    model: TrainedModel,
    table: str,
    dialect: str,
    keep: Sequence[str],
    interval: float | None = None,
    threshold: float | None = None,
    reasons: int | None = None,
) -> str:
    if dialect not in DIALECTS:
        raise BigsError(f'There is no SQL dialect "{dialect}". Choose from: {", ".join(DIALECTS)}.')
    if not all([table, *keep]):
        raise BigsError("The name of the table, or of a column to keep, is empty. Give its name.")
    check_portable(model, "SQL")
    query = Query(DIALECTS[dialect], table, model.schema)
    margins = _Margins(query, model)
    z = margins.of_outputs()
    results = _results(query, model, z, threshold)
    if interval is not None:
        results += _interval(query, model, query.let(results[0][1], role="prediction"), interval)
    if reasons is not None:
        wording, output = Reasons(model, reasons), "0" if len(z) == 1 else _best(query, z)[1]
        names = dict.fromkeys(name for cause in wording.causes for name in cause.shares)
        parts = {name: margins.contribution(wording.contributions, name, output) for name in names}
        results += ReasonColumns(query, wording).results(parts, output, z[0])
    return query.select(keep, results)


class _Margins:
    def __init__(self, query: Query, model: TrainedModel) -> None:
        self._query, self._sql, self._model = query, query.dialect, model
        self._cells, self._formula = Cells(query, model.schema), formula_of(model)
        self._positions: dict[tuple[object, ...], str] = {}

    def of_outputs(self) -> list[str]:
        formula = self._formula
        values = [
            (line.term.column, self._scaled(line.term, *line.line_scaling), line.weights[0])
            for line in formula.lines
        ] + self._indexed()
        offsets, margins, let = self._offsets(), [], self._query.let
        for output, bias in enumerate(formula.bias):
            parts = defaultdict(list)
            for name, value, weights in values:
                parts[name].append(f"{number(weights[output])} * {value}")
            for axes, table in formula.tables:
                name = name_of(*(axis.source for axis in axes))
                parts[name].append(self._interpolated(axes, table[..., output]))
            terms = [total(each) for each in parts.values()]
            if len(formula.bias) == 1:  # A value for each term of each class would soon be too many.
                terms = [let(term, name, "term") for name, term in zip(parts, terms, strict=True)]
            margin = self._bounded(total([f"CAST({number(bias)} AS DOUBLE PRECISION)", *terms], "\n    + "))
            margins.append(let(" + ".join([margin, *offsets]), "model", "margin"))
        return margins

    def contribution(self, contributions: Contributions, name: str, output: str) -> str:
        """What the term adds to the output of that index, less its mean."""
        sums = [
            total([self._centred(part, at) for part in contributions.parts[name]])
            for at in range(len(self._formula.bias))
        ]
        cases = " ".join(f"WHEN {at} THEN {each}" for at, each in enumerate(sums))
        return self._query.let(
            sums[0] if len(sums) == 1 else f"CASE {output} {cases} END", name, "contribution"
        )

    def _centred(self, part: WeightedTerm, output: int) -> str:
        if isinstance(part.term, Number):
            x = self._scaled(part.term, *part.line_scaling, fill_before=self._model.features.is_indexed)
            return f"{number(part.weights[0, output])} * ({x} - {self._sql.double(float(part.means[0]))})"
        part.term.export(part, formula := Formula(part.mean, self._formula.threshold))
        if formula.sparse:
            raise BigsError("This model has too many features to give reasons in SQL. Use bigs predict.")
        ((axes, table),) = formula.tables
        mean = 0 if isinstance(part.term, Grid) else part.mean[output]
        return self._interpolated(axes, table[..., output] - mean)

    def _bounded(self, margin: str) -> str:
        if self._model.bounds is None:
            return margin
        z, (least, most) = self._query.let(margin, "model", "sum"), map(number, self._model.bounds)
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

    def _indexed(self) -> list[tuple[str, str, Doubles]]:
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
                values.append((str(index), x, weights[at]))
        return values

    def _position(self, axis: Axis) -> str:
        """The row's cell, plus the fraction of the way to the next."""
        key = axis.key
        if key not in self._positions:
            among = self._among_bands if axis.is_banded else self._among_knots
            self._positions[key] = among(axis) if axis.knots else self._among_levels(axis)
        return self._positions[key]

    def _among_levels(self, axis: Axis) -> str:
        level = self._cells.level(axis.source)
        if len(axis.levels) == axis.source.width:
            return level
        return self._query.let(self._sql.floor(self._sql.element(list(map(str, axis.cells_by_level)), level)))

    def _among_bands(self, axis: Axis) -> str:
        x, edges = self._query.let(self._cells.unrounded(axis.source)), axis.knots[1:]
        cases = "".join(f"WHEN {x} < {number(_start_of(edge))} THEN {at} " for at, edge in enumerate(edges))
        return self._query.let(
            f"CASE WHEN {x} IS NULL THEN {len(edges) + 1} {cases}ELSE {len(edges)} END",
            axis.source.title,
            "band",
        )

    def _among_knots(self, axis: Axis) -> str:
        x, knots = self._cells.feature(axis.source), np.array(axis.knots, np.float32).tolist()
        cases = "".join(f"WHEN {x} < {number(knot)} THEN {cell} " for cell, knot in enumerate(knots[1:-1]))
        cell = self._query.let(f"CASE WHEN {x} IS NULL THEN 0 {cases}ELSE {len(knots) - 2} END")
        below = self._sql.element(list(map(repr, knots[:-1])), cell)
        gap = self._sql.element(_digits(np.diff(knots)), cell)
        return self._query.let(
            f"CASE WHEN {x} IS NULL THEN {len(knots)} WHEN {x} <= {number(knots[0])} THEN 0 "
            f"WHEN {x} >= {number(knots[-1])} THEN {len(knots) - 1} ELSE {cell} + ({x} - {below}) / {gap} END",
            axis.source.title,
            "position",
        )

    def _interpolated(self, axes: tuple[Axis, ...], table: Doubles) -> str:
        """The cell's weight, plus its differences to the next cells times the fractions of the way there."""
        positions = [self._position(axis) for axis in axes]
        cells = [self._sql.floor(p) if a.is_interpolated else p for a, p in zip(axes, positions, strict=True)]
        strides = [math.prod(table.shape[at:]) for at in range(1, len(axes))]
        index = " + ".join([*map("{} * {}".format, cells, strides), cells[-1]])
        terms = []
        for orders in product(*((0, 1) if axis.is_interpolated else (0,) for axis in axes)):
            weights, fractions = table, ""
            for at in np.flatnonzero(orders).tolist():
                weights = np.diff(weights, axis=at, append=weights.take([-1], axis=at))
                fractions += f" * ({positions[at]} - {cells[at]})"
            terms.append(self._sql.element(_digits(weights), index) + fractions)
        return total(terms)


def _start_of(edge: float) -> float:
    """The least double that float32 rounds to this: halfway from the float32 before."""
    rounded = np.float32(edge)
    halfway = (float(rounded) + float(np.nextafter(rounded, np.float32(-np.inf)))) / 2
    # A tie, as a date's seconds often are, goes to the even one. An engine may parse the last bits wrongly.
    return halfway + math.ulp(halfway) * (-16 if np.float32(halfway) == rounded else 16)


def _digits(values: Doubles) -> list[str]:
    """Nine are all that float32 has."""
    return [f"{value:.9g}" for value in values.ravel().tolist()]


def _best(query: Query, z: list[str]) -> tuple[str, str]:
    """The greatest margin, and its index."""
    top = query.let(query.dialect.greatest(z), role="top margin")
    cases = " ".join(f"WHEN {margin} THEN {at}" for at, margin in enumerate(z))
    return top, query.let(f"CASE {top} {cases} END", role="best")


def _interval(query: Query, model: TrainedModel, prediction: str, coverage: float) -> Results:
    """As `TrainedModel.interval` has it."""
    intervals, profile, results = model.known_intervals(), model.profile, []
    unit = f" * {prediction}" if intervals.is_relative else ""
    if intervals.growth and profile and profile.last_time is not None:
        time = next(term for term in model.features.plain_terms if term.title == model.schema.time)
        ahead = f"({Cells(query, model.schema).feature(time)} - {number(profile.last_time)})"
        unit += f" * CASE WHEN {ahead} > 0 THEN 1 + {number(intervals.growth)} * {ahead} ELSE 1 END"
    knots = intervals.knots
    for name, errors in zip(("lower", "upper"), intervals.errors(coverage), strict=True):
        cases = f"WHEN {prediction} < {number(knots[0])} THEN {number(errors[0])} "
        for at, slope in enumerate(np.diff(errors) / np.diff(knots)):
            line = f"{number(errors[at])} + {number(slope)} * ({prediction} - {number(knots[at])})"
            cases += f"WHEN {prediction} < {number(knots[at + 1])} THEN {line} "
        end = query.let(f"{prediction} + CASE {cases}ELSE {number(errors[-1])} END{unit}", "model", name)
        limits = " ".join(
            f"WHEN {end} {beyond} {number(limit)} THEN {number(limit)}"
            for beyond, limit in (("<", intervals.least), (">", intervals.most))
            if limit is not None
        )
        results.append((name, f"CASE {limits} ELSE {end} END" if limits else end))
    return results


def _results(query: Query, model: TrainedModel, z: list[str], threshold: float | None) -> Results:
    sql, classes = query.dialect, model.target.classes
    if model.form != "centroids" and model.target.purpose != "classifier":
        means = {
            "log": f"CASE WHEN {z[0]} > 709.78 THEN {sql.double(math.inf)} ELSE {_exp(z[0])} END",
            "logit": f"CASE WHEN {z[0]} < -700 THEN 0 ELSE 1 / (1 + {_exp(f'-{z[0]}')}) END",
        }
        return [("prediction", means.get(model.link, z[0]))]
    if len(classes) == 2 and len(z) == 1:
        z = [f"(-{z[0]})", z[0]]
    top, best = _best(query, z)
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
    if threshold is not None:
        is_second = f"CAST({shares[1]} / {whole} >= {number(threshold)} AS INTEGER)"
        results = [("prediction", f"CASE {is_second} {names} END")]
    return results + [
        (f"p({name})", f"{share} / {whole}") for name, share in zip(classes, shares, strict=True)
    ]


def _exp(value: str) -> str:
    """PostgreSQL raises an error where a result underflows."""
    return f"CASE WHEN {value} < -700 THEN 0 ELSE exp({value}) END"


def _negative_part(value: str) -> str:
    return f"CASE WHEN {value} > 0 THEN 0 ELSE {value} END"
