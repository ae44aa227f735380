"""Curves and pairs: terms whose weights are a table over one column or two, interpolated between its cells."""

from dataclasses import dataclass

import numpy as np

from bigs.data.calendar import spell_moment
from bigs.model.terms.plain import Date, Number, Term


@dataclass(frozen=True)
class Axis:
    """A cell for each knot or level, and a last one for a missing number or any other category."""

    source: Term
    knots: tuple[float, ...] = ()
    """For a number: two or more, ascending, less its origin. Beyond them, it counts as the nearest."""
    levels: tuple[int, ...] = ()
    """For categories: ascending features of `source`."""

    @property
    def size(self) -> int:
        return len(self.knots or self.levels) + 1

    def label(self, cell: int) -> str:
        """As the file would spell it."""
        source = self.source
        if not isinstance(source, Number):
            return source.name(self.levels[cell]) if cell < len(self.levels) else f"{source.title}=(other)"
        if cell == len(self.knots):
            return f"{source.title}@(missing)"
        if isinstance(source, Date):
            return f"{source.title}@{spell_moment(source.origin + self.knots[cell], source.is_time_of_day)}"
        value = source.origin + float(str(np.float32(self.knots[cell])))
        return f"{source.title}@{value:.15g}"


@dataclass(frozen=True)
class Grid(Term):
    """A curve, with one axis, or a pair, with two. Its `column` is named as `a*b` for a pair."""

    axes: tuple[Axis, ...]

    @staticmethod
    def of(*axes: Axis) -> "Grid":
        return Grid("*".join(axis.source.title for axis in axes), axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def width(self) -> int:
        return int(np.prod(self.shape))

    def name(self, feature: int) -> str:
        cells = np.unravel_index(feature, self.shape)
        return "*".join(axis.label(int(cell)) for axis, cell in zip(self.axes, cells, strict=True))


def term_sources(term: Term) -> list[Term]:
    """The plain terms that it reads."""
    return [axis.source for axis in term.axes] if isinstance(term, Grid) else [term]
