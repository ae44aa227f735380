"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster's rows than to the next one's."""

import numpy as np

from bigs.data.csr import densify, narrowed, row_count, stack, take, unmixed
from bigs.fit.validation.splits import scrambled
from bigs.kernels.layout import Doubles, Integers, Rows

_ROWS = 1_000
"""Every pair of rows is compared, so only the first are taken."""


class Silhouette:
    def __init__(self, rows: Rows, width: int, weights: Doubles | None) -> None:
        rows = unmixed(take(rows, np.arange(count := min(row_count(rows), _ROWS))))
        if not isinstance(rows, np.ndarray):
            occurring = np.unique(rows.indices).astype(np.int64)
            rows = densify(narrowed(rows, occurring, width), len(occurring))
        centred = rows - rows.mean(axis=0, dtype=np.float64)
        products = centred @ centred.T
        norms = np.diagonal(products)
        self._distances = np.sqrt(np.maximum(norms + norms[:, None] - 2 * products, 0))
        self._weights = np.ones(count) if weights is None else weights[:count]

    def sums(self, clusters: Integers) -> Doubles:
        """The weighted sum of the rows' silhouettes, and their weight. A row alone in its cluster has 0."""
        weights, rows = self._weights, np.arange(len(self._weights))
        own = np.unique(clusters[: len(rows)], return_inverse=True)[1]
        members = np.eye(own.max() + 1)[own] * weights[:, None]
        sizes = np.tile(members.sum(axis=0), (len(rows), 1))
        sizes[rows, own] -= weights
        means = np.divide(
            self._distances @ members, sizes, out=np.full(sizes.shape, np.inf), where=sizes > 1e-12
        )
        within, means[rows, own] = means[rows, own], np.inf
        between = means.min(axis=1)
        has_both = np.isfinite(within + between) & (within + between > 0)
        within, between = within[has_both], between[has_both]
        return np.array(
            [weights[has_both] @ ((between - within) / np.maximum(within, between)), weights.sum()]
        )


class SilhouetteSample:
    """A random sample of rows that come in a file's order, in which the first may all be of one cluster."""

    def __init__(self) -> None:
        self._seen = 0
        self._rows: list[Rows] = []
        self._keys, self._clusters, self._weights = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)

    def add(self, rows: Rows, clusters: Integers, weights: Doubles | None) -> None:
        count, held = len(clusters), len(self._keys)
        keys = np.append(self._keys, scrambled(self._seen + np.arange(count), 0))
        kept = np.sort(np.argpartition(keys, min(_ROWS, len(keys)) - 1)[:_ROWS])
        old = [take(own, kept[kept < held]) for own in self._rows]
        self._rows = [stack([*old, take(rows, kept[kept >= held] - held)])]
        self._keys, self._clusters = keys[kept], np.append(self._clusters, clusters)[kept]
        self._weights = np.append(self._weights, np.ones(count) if weights is None else weights)[kept]
        self._seen += count

    def sums(self, width: int) -> Doubles:
        return Silhouette(self._rows[0], width, self._weights).sums(self._clusters)
