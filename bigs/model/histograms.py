"""The bins in which a column's rows are counted, in training and in a later file."""

import numpy as np

from bigs.data.schema import MISSING_CATEGORY, stable_hashes
from bigs.kernels.layout import Integers, Rows, Singles
from bigs.model.profile import BINS, MISSING, QUANTILES, UNSEEN
from bigs.model.terms.derivation import PlainLayout, numbers_of
from bigs.model.terms.plain import HashedCategories, Number, OneHot
from bigs.model.terms.term import Term

Counted = Number | OneHot | HashedCategories
_DECILES = slice(QUANTILES // 10, -1, QUANTILES // 10)


class Histograms:
    """A row of `Profile.counts` is for each of `terms`: the numbers, and then the categories."""

    def __init__(self, plain_terms: tuple[Term, ...]) -> None:
        self._layout = PlainLayout(plain_terms)
        self.numbers = [term for term in plain_terms if isinstance(term, Number)]
        self.categories = [term for term in plain_terms if isinstance(term, OneHot | HashedCategories)]
        self.terms: list[Counted] = [*self.numbers, *self.categories]

    def cells(self, rows: Rows, chosen: Integers) -> Singles:
        """Of the chosen rows, each term's number or level. float32 holds every level exactly."""
        levels = [self._layout.levels(rows, term)[chosen] for term in self.categories]
        return np.column_stack([numbers_of(rows)[chosen], *levels]).astype(np.float32)

    def count(self, at: int, cells: Singles, quantiles: Singles) -> Integers:
        term = self.terms[at]
        if isinstance(term, Number):
            cuts = quantiles[at, _DECILES].copy()
            # A value that spans two deciles has a bin to itself.
            tied = np.flatnonzero(cuts[:-1] == cuts[1:])
            cuts[tied] = np.nextafter(cuts[tied], -np.inf)
            bins = np.where(np.isnan(cells), MISSING, np.searchsorted(cuts, cells))
        else:
            # Many levels share bins by their places. Picking the commonest would overstate their shares.
            bins = cells.astype(np.int64) % UNSEEN
            bins[cells == term.features(stable_hashes([MISSING_CATEGORY]))[0]] = MISSING
            is_other = isinstance(term, HashedCategories) and term.occurring is not None
            bins[cells == (0 if is_other else term.width)] = UNSEEN
        return np.bincount(bins, minlength=BINS)

    def of_training(self, cells: Singles, quantiles: Singles) -> Integers:
        counts = np.zeros((len(self.terms), BINS), np.int64)
        for at, column in enumerate(cells.T):
            if at >= len(self.numbers):
                counts[at] = self.count(at, column, quantiles)
                counts[at, UNSEEN] = np.count_nonzero(np.unique(column, return_counts=True)[1] == 1)
            elif not np.isnan(quantiles[at, 0]):
                counts[at] = self.count(at, column, quantiles)
        return counts
