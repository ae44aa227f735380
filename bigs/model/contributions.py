"""A linear model's margin as a bias plus a centred contribution from each column and each pair of columns."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from bigs.data.csr import densify, row_count
from bigs.kernels.layout import Doubles, Integers, MixedRows, Rows, Singles
from bigs.model.terms.derivation import PlainLayout
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.grids import Axis, Grid, term_sources
from bigs.model.terms.plain import Indexed, Number, Term, Words
from bigs.model.trained import TrainedModel

MOST_INDEXED_TERMS = 1_000
"""Past so many, a LIBSVM file's features are one term together."""
ALL_FEATURES = "(features)"
_SWEEPS = 50


def has_indexed_terms(features: FeatureMap) -> bool:
    return features.is_indexed and features.width <= MOST_INDEXED_TERMS


def numbers_in(features: FeatureMap, rows: Rows) -> Singles:
    """The columns of the `Number` terms, or the indexed features if each is a term."""
    if has_indexed_terms(features):
        return densify(rows, features.width)
    if isinstance(rows, MixedRows):
        return rows.numbers
    return rows if isinstance(rows, np.ndarray) else np.empty((row_count(rows), 0), np.float32)


def name_of(*sources: Term) -> str:
    """Of the term that they belong to. A date's month, weekday and hour belong to the date."""
    return "*".join(dict.fromkeys(source.column or ALL_FEATURES for source in sources))


@dataclass(frozen=True, eq=False)
class Table:
    """Effects over one axis or two, with a mean of 0 along each."""

    axes: tuple[Axis, ...]
    effects: Doubles
    """(*cells, outputs)"""
    shares: Doubles
    errors: Singles | None = None

    def at(self, positions: list[Doubles], outputs: Integers | int) -> Doubles:
        sides = []
        for position in positions:
            cell = position.astype(np.intp)
            sides.append([(cell, 1 + cell - position), (cell + (position > cell), position - cell)])
        total = np.zeros(len(positions[0]))
        for corner in product(*sides):
            cells, shares = zip(*corner, strict=True)
            total += self.effects[(*cells, outputs)] * np.prod(shares, axis=0)
        return total


class Contributions:
    def __init__(self, model: TrainedModel) -> None:
        self.model, features = model, model.features
        self.weights = model.weights[:, :-1].T
        """(features, outputs), on scaled features."""
        self.means = (model.profile.means if model.profile else features.scaling.everywhere[2]).astype(
            np.float64
        )
        self.biases: Doubles = model.weights[:, -1] + self.means @ self.weights
        self.placed = [
            (term, slice(first, first + term.width))
            for term, first in zip(features.terms, features.starts.tolist(), strict=False)
        ]
        self.tables = [
            table for term, at in self.placed if isinstance(term, Grid) for table in self._tables(term, at)
        ]

    @cached_property
    def names(self) -> list[str]:
        """The columns in the file's order, and then the pairs."""
        features = self.model.features
        if has_indexed_terms(features):
            return [features.name(feature) for feature in range(features.width)]
        used = {name_of(source) for term in features.terms for source in term_sources(term)}
        columns = [name for term in features.plain_terms if (name := name_of(term)) in used]
        return list(dict.fromkeys([*columns, *(self.table_name(table) for table in self.tables)]))

    def table_name(self, table: Table) -> str:
        return self._table_names.setdefault(
            frozenset(axis.source.column for axis in table.axes),
            name_of(*(axis.source for axis in table.axes)),
        )

    @cached_property
    def _table_names(self) -> dict[frozenset[str], str]:
        """A date's hour with x, and x with its month, are one term."""
        return {}

    def _tables(self, grid: Grid, at: slice) -> list[Table]:
        """A pair's main effects are moved to its columns (Lengerich et al., 2020)."""
        shares = self.means[at].reshape(grid.shape)
        effects = (self.weights[at] - self.means[at] @ self.weights[at]).reshape(*grid.shape, -1)
        if len(grid.axes) == 1:
            errors = self.model.profile.errors if self.model.profile else None
            return [Table(grid.axes, effects, shares, None if errors is None else errors[at])]
        mains = [np.zeros((size, effects.shape[-1])) for size in grid.shape]
        for _, own in product(range(_SWEEPS), (0, 1)):
            totals = np.maximum(shares.sum(axis=1 - own), 1e-300)[:, None]
            moved = (shares[..., None] * effects).sum(axis=1 - own) / totals
            mains[own] += moved
            effects -= np.expand_dims(moved, 1 - own)
        margins = [Table((grid.axes[own],), mains[own], shares.sum(axis=1 - own)) for own in (0, 1)]
        return [*margins, Table(grid.axes, effects, shares)]

    def of(self, rows: Rows) -> tuple[Doubles, Doubles]:
        """From rows of the plain terms: the contributions (terms, rows), and each row's bias.

        With more than two classes, they are those of the predicted one.
        """
        features, count = self.model.features, row_count(rows)
        scaled, places = features.apply(rows), {name: at for at, name in enumerate(self.names)}
        is_single = len(self.biases) == 1
        outputs = 0 if is_single else self.model.multiplier.margins(scaled).argmax(axis=1)
        values, lines = np.zeros((len(places), count)), features.numbers[0]
        if has_indexed_terms(features):
            lines, own = np.arange(features.width), list(range(features.width))
        else:
            own = [places[term.column] for term in features.terms if isinstance(term, Number)]
        centred = numbers_in(features, scaled).T - self.means[lines, None]
        values[own] = centred * (self.weights[lines] if is_single else self.weights[lines][:, outputs])
        codes = iter(scaled.codes.T if isinstance(scaled, MixedRows) else ())
        for term, at in () if has_indexed_terms(features) else self.placed:
            if isinstance(term, Words | Indexed):
                values[places[name_of(term)]] += self._sparse_sums(scaled, at, outputs)
            elif not isinstance(term, Number | Grid):
                levels = np.minimum(next(codes) - np.uint32(at.start), term.width)
                values[places[name_of(term)]] += self.level_effects(at)[levels, outputs]
        layout = PlainLayout(features.plain_terms)
        for table in self.tables:
            positions = [layout.positions(rows, axis) for axis in table.axes]
            values[places[self.table_name(table)]] += table.at(positions, outputs)
        return values, np.broadcast_to(self.biases[outputs], count)

    def level_effects(self, at: slice) -> Doubles:
        """(levels + 1, outputs). The last is of a level that the model has not seen."""
        return np.pad(self.weights[at], [(0, 1), (0, 0)]) - self.means[at] @ self.weights[at]

    def _sparse_sums(self, rows: Rows, at: slice, outputs: Integers | int) -> Doubles:
        assert not isinstance(rows, np.ndarray)
        count, is_own = row_count(rows), (rows.indices >= at.start) & (rows.indices < at.stop)
        owners = np.repeat(np.arange(count), np.diff(rows.starts))[is_own]
        weights = self.weights[rows.indices[is_own], outputs if isinstance(outputs, int) else outputs[owners]]
        sums = np.bincount(owners, weights * rows.values[is_own], count)
        return np.asarray(sums - (self.means[at] @ self.weights[at])[outputs])
