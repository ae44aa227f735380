"""Distances from many rows to centroids that stay still, which lets rows or centroids share a vector."""

from typing import Any

import numpy as np
from llvmlite import ir

from bigs.kernels.compiling import cgutils, intrinsic, kernel, types
from bigs.kernels.layout import TILE, DoublesIn, DoublesIn2, DoublesOut, Rows, SinglesIn2, SinglesOut2
from bigs.kernels.rows import entries, entry, squared_norm

_INT = ir.IntType(32)
_SINGLES, _PLACES = ir.VectorType(ir.FloatType(), TILE), ir.VectorType(_INT, TILE)


@intrinsic
def _nearest_in_tile(_: Any, tile: Any, centroids: Any) -> Any:
    """`tile` has a row for each feature, and then two that get the least squared distance and its centroid."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        tile, centroids = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        count, width = cgutils.unpack_tuple(builder, centroids.shape)
        features = builder.bitcast(tile.data, _SINGLES.as_pointer())

        def splat(value: Any) -> Any:
            first = builder.insert_element(_SINGLES(None), value, _INT(0))
            return builder.shuffle_vector(first, _SINGLES(None), _PLACES(None))

        least = cgutils.alloca_once_value(builder, _SINGLES([np.inf] * TILE))
        best, total = (cgutils.alloca_once_value(builder, _SINGLES(None)) for _ in range(2))
        with cgutils.for_range(builder, count) as k:
            centroid = builder.gep(centroids.data, [builder.mul(k.index, width)])
            builder.store(_SINGLES(None), total)
            with cgutils.for_range(builder, width) as j:
                values = builder.load(builder.gep(features, [j.index]), align=4)
                gap = builder.fsub(values, splat(builder.load(builder.gep(centroid, [j.index]))))
                square = builder.fmul(gap, gap, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), square, flags=("contract",)), total)
            is_nearer = builder.fcmp_ordered("<", builder.load(total), builder.load(least))
            number = splat(builder.sitofp(k.index, ir.FloatType()))
            builder.store(builder.select(is_nearer, builder.load(total), builder.load(least)), least)
            builder.store(builder.select(is_nearer, number, builder.load(best)), best)
        results = builder.gep(features, [width])
        for at, result in enumerate((least, best)):
            builder.store(builder.load(result), builder.gep(results, [_INT(at)]), align=4)

    return types.void(tile, centroids), emit


@kernel
def assign_dense(
    rows: SinglesIn2, centroids: SinglesIn2, tile: SinglesOut2, nearest: DoublesOut, squared: DoublesOut
) -> None:
    """Each row's nearest centroid, and its squared distance. `tile` (features + 2, TILE) is scratch."""
    width = np.uint64(rows.shape[1])
    for first in range(0, len(rows), TILE):
        part = rows[first : first + TILE]
        size = np.uint64(len(part))
        for j in range(width):
            for lane in range(size):
                tile[j, lane] = part[lane, j]
        _nearest_in_tile(tile, centroids)
        for lane in range(size):
            squared[np.uint64(first) + lane] = tile[-2, lane]
            nearest[np.uint64(first) + lane] = tile[-1, lane]


@kernel
def assign_sparse(
    rows: Rows,
    columns: DoublesIn2,
    norms: DoublesIn,
    products: DoublesOut,
    nearest: DoublesOut,
    squared: DoublesOut,
) -> None:
    """The same by ‖x‖² − 2 x·c + ‖c‖². `columns` is (features, centroids), and `products` is scratch."""
    count = np.uint64(len(norms))
    for i in range(len(nearest)):
        for k in range(count):
            products[k] = 0.0
        start, stop = entries(rows, i)
        for at in range(start, stop):
            j, value = entry(rows, i, at)
            for k in range(count):
                products[k] += value * columns[j, k]
        best, least = 0.0, np.inf
        for k in range(count):
            excess = norms[k] - 2 * products[k]
            best = np.float64(k) if excess < least else best
            least = min(least, excess)
        nearest[i], squared[i] = best, max(least + squared_norm(rows, i), 0.0)


@kernel
def distances(columns: SinglesIn2, points: SinglesIn2, squared: SinglesOut2) -> None:
    """Add to `squared` (points, rows) each point's squared distance from each of `columns` (features, rows)."""
    for k in range(len(points)):
        own = squared[k]
        for j in range(len(columns)):
            values, coordinate = columns[j], points[k, j]
            for i in range(np.uint64(len(values))):
                gap = values[i] - coordinate
                own[i] += gap * gap
