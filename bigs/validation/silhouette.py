"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster's rows than to the next one's."""

import numpy as np

from bigs.kernels.layout import Doubles, Integers, Rows
from bigs.table.csr import densify, narrowed, row_count, take, unmixed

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
