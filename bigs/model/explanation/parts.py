"""A term's effects as numbers in the file's units. A date has several parts, and most terms have one."""

from collections import defaultdict
from typing import Literal, NotRequired, TypedDict, cast

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.contributions import Contributions, Table, has_indexed_terms, name_of
from bigs.model.inference import Inference
from bigs.model.terms.derivation import PlainLayout
from bigs.model.terms.grids import Axis, Grid
from bigs.model.terms.names import level_names
from bigs.model.terms.plain import Calendar, Date, Indexed, Number, Term, Words

MOST_LEVELS = 100
"""Of more categories or words than this, the strongest are listed."""
MISSING, OTHER = "(missing)", "(other)"


class Scale(TypedDict):
    name: str
    x: NotRequired[list[float]]
    """Ascending numbers, or Unix times."""
    is_date: NotRequired[bool]
    is_time_of_day: NotRequired[bool]
    labels: NotRequired[list[str]]


class Part(Scale):
    kind: Literal["line", "curve", "categories", "calendar", "words", "pair"]
    effects: list[list[float]]
    """For each output, on z at each of `x` or `labels`. A pair's cells are listed row by row."""
    slopes: NotRequired[list[float]]
    """For each output, of a line."""
    errors: NotRequired[list[float]]
    """The standard error at each of `x`."""
    quantiles: NotRequired[list[float]]
    """Of the training rows, evenly from the least to the greatest."""
    missing: NotRequired[list[float]]
    """For each output, if training saw a missing number and gave it a weight."""
    shares: NotRequired[list[float]]
    """Of the training rows, for each label or cell. For a word, its mean value."""
    total: NotRequired[int]
    """How many labels there are, listed or not."""
    axes: NotRequired[list[Scale]]
    """A pair's rows and columns. Missing numbers are left out."""


class Parts:
    def __init__(self, contributions: Contributions) -> None:
        self._contributions, self._model = contributions, contributions.model
        features = self._model.features
        self._plain, placed = features.plain_terms, contributions.placed
        if has_indexed_terms(features):
            self._plain = tuple(Number(name, 0.0) for name in contributions.names)
            placed = [(term, slice(at, at + 1)) for at, term in enumerate(self._plain)]
        self._own = {term.title: (term, at) for term, at in placed if not isinstance(term, Grid)}
        self._number_places = {
            t.title: at for at, t in enumerate(t for t in self._plain if isinstance(t, Number))
        }
        self._sources: dict[str, list[Term]] = defaultdict(list)
        for term in self._plain:
            self._sources[name_of(term)].append(term)
        self._tables: dict[str, list[Table]] = defaultdict(list)
        for table in contributions.tables:
            self._tables[contributions.table_name(table)].append(table)

    def largest_weight(self, name: str) -> float:
        places = (self._own[term.title][1] for term in self._sources[name] if term.title in self._own)
        return max((float(np.abs(self._contributions.weights[at]).max()) for at in places), default=0.0)

    def of(self, name: str) -> list[Part]:
        parts, tables = [], self._tables[name]
        for source in self._sources[name]:
            own = [t for t in tables if [axis.source.title for axis in t.axes] == [source.title]]
            if own or source.title in self._own:
                parts.append(
                    self._curve(source, own) if isinstance(source, Number) else self._levels(source, own)
                )
        return parts + [self._pair(table) for table in tables if len(table.axes) == 2]

    def _curve(self, source: Number, tables: list[Table]) -> Part:
        contributions, profile = self._contributions, self._model.profile
        quantiles = None
        if profile and profile.quantiles is not None:
            quantiles = profile.quantiles[self._number_places[source.title]].astype(np.float64)
            quantiles = None if np.isnan(quantiles[0]) else quantiles
        knots = [knot for table in tables for knot in table.axes[0].knots]
        x = np.unique(knots) if knots or quantiles is None else np.unique(quantiles)
        part = cast(Part, {**_number_scale(source, x), "kind": "curve", "effects": []})
        effects = np.zeros((len(contributions.biases), len(x)))
        if source.title in self._own:
            feature = self._own[source.title][1].start
            shift, factor, _ = (float(own[feature]) for own in self._model.features.scaling.everywhere)
            scaled, threshold = (x - shift) * factor, self._model.features.scaling.threshold
            centred = (scaled if threshold is None else scaled > threshold) - contributions.means[feature]
            effects += np.outer(contributions.weights[feature], centred)
            if not tables and threshold is None:
                part["kind"], part["slopes"] = "line", (contributions.weights[feature] * factor).tolist()
                if error := _error_of(self._model.inference, source.title):
                    part["errors"] = np.abs(centred / factor * error).tolist()
        for table in tables:
            own = table.axes[0].knots
            effects += [np.interp(x, own, column) for column in table.effects[:-1].T]
            if table.errors is not None and table.errors.any():
                part["errors"] = np.interp(x, own, table.errors[:-1]).tolist()
        if any(table.shares[-1] > 0 for table in tables):
            part["missing"] = np.sum([table.effects[-1] for table in tables], axis=0).tolist()
        if quantiles is not None:
            part["quantiles"] = _in_file_units(source, quantiles)
        part["effects"] = effects.tolist()
        return part

    def _levels(self, source: Term, tables: list[Table]) -> Part:
        contributions, is_words = self._contributions, isinstance(source, Words | Indexed)
        source, at = self._own.get(source.title, (source, None))
        effects, shares = np.zeros((source.width, len(contributions.biases))), np.zeros(source.width)
        for table in tables:
            levels, cells = list(table.axes[0].levels), np.full(source.width, -1)
            cells[levels], shares[levels] = np.arange(len(levels)), table.shares[:-1]
            effects += table.effects[cells]
        if at:
            effects += contributions.weights[at] if is_words else contributions.level_effects(at)[:-1]
            shares = contributions.means[at]
        is_known = self._model.profile is not None
        listed = np.flatnonzero(shares != 0 if is_known else effects.any(axis=1))
        total = len(listed)
        if not isinstance(source, Calendar):
            listed = _strongest(listed, effects[listed]) if total > MOST_LEVELS else listed
            effects *= self._typical_values(source, shares)[:, None]
            listed = listed[np.argsort(-effects[listed, 0], kind="stable")]
        part = Part(
            name=name_of(source) if is_words else source.title,
            kind="words" if is_words else "calendar" if isinstance(source, Calendar) else "categories",
            labels=self._labels(source, listed.tolist()),
            effects=effects[listed].T.tolist(),
            total=total,
        )
        if is_known:
            part["shares"] = shares[listed].tolist()
        return part

    def _typical_values(self, source: Term, means: Doubles) -> Doubles:
        """Under tf-idf a word's value is far below 1, so its effect is given for its mean in the texts that have it."""
        idf = self._model.features.idf
        if idf is None or not isinstance(source, Words):
            return np.ones(source.width)
        (plain,) = (term for term in self._plain if term.title == source.title)
        assert isinstance(plain, Words)
        first = PlainLayout(self._plain).firsts[plain.title]
        return np.asarray(
            means * np.exp(idf[first + plain.features_of(source.feature_slots().clip(0))] - 1.0)
        )

    def _labels(self, source: Term, features: list[int]) -> list[str]:
        return [name or MISSING for name in level_names(self._model.schema, source, features)]

    def _pair(self, table: Table) -> Part:
        cells = tuple(slice(axis.size - self._lacks_last(table, at)) for at, axis in enumerate(table.axes))
        effects = table.effects[cells]
        return Part(
            name="*".join(axis.source.title for axis in table.axes),
            kind="pair",
            axes=[self._scale(axis, own.stop) for axis, own in zip(table.axes, cells, strict=True)],
            effects=effects.reshape(-1, effects.shape[-1]).T.tolist(),
            shares=table.shares[cells].ravel().tolist(),
        )

    @staticmethod
    def _lacks_last(table: Table, axis: int) -> bool:
        return bool(table.axes[axis].knots) or not table.shares.take(-1, axis).any()

    def _scale(self, axis: Axis, count: int) -> Scale:
        source = axis.source
        if isinstance(source, Number):
            return _number_scale(source, np.array(axis.knots))
        return Scale(name=source.title, labels=[*self._labels(source, list(axis.levels)), OTHER][:count])


def _strongest(levels: np.ndarray, effects: Doubles) -> np.ndarray:
    """Those at either end for one output, or at the top for each of several."""
    sides = np.hstack([effects, -effects]) if effects.shape[1] == 1 else effects
    count = min(max(MOST_LEVELS // sides.shape[1], 10), len(levels) - 1)
    return np.unique(levels[np.argpartition(-sides, count, axis=0)[:count]])


def _number_scale(source: Number, x: Doubles) -> Scale:
    return Scale(
        name=source.title,
        x=_in_file_units(source, x),
        is_date=isinstance(source, Date),
        is_time_of_day=isinstance(source, Date) and source.is_time_of_day,
    )


def _in_file_units(source: Number, values: Doubles) -> list[float]:
    """By way of float32's shortest spelling, so that 0.1 is not 0.10000000149."""
    return [source.origin + float(str(value)) for value in values.astype(np.float32)]


def _error_of(inference: Inference | None, feature: str) -> float | None:
    return dict(zip(inference.features, inference.errors, strict=True)).get(feature) if inference else None
