"""Sweeps over long vectors of float32, each held as rows of `CHUNK`. The chunks' sums are added in float64."""

from bigs.kernels.compiling import kernel
from bigs.kernels.layout import DoublesOut, SinglesIn, SinglesIn2, SinglesOut2
from bigs.kernels.rows import add, dot


@kernel
def inner(a: SinglesIn2, b: SinglesIn2, result: DoublesOut) -> None:
    total = 0.0
    for i in range(len(a)):
        total += dot(a, i, b, i)
    result[0] = total


@kernel
def add_then_inner(
    addend: SinglesIn2, factor: float, other: SinglesIn2, out: SinglesOut2, result: DoublesOut
) -> None:
    """out += factor × addend, and its inner product with `other`."""
    total = 0.0
    for i in range(len(out)):
        add(addend, i, out, i, factor)
        total += dot(out, i, other, i)
    result[0] = total


@kernel
def mix(
    a: SinglesIn2,
    a_factor: float,
    b: SinglesIn2,
    b_factor: float,
    other: SinglesIn2,
    out: SinglesOut2,
    result: DoublesOut,
) -> None:
    """out = a_factor × a + b_factor × b, and its inner product with `other`, which may be `out` itself."""
    total = 0.0
    for i in range(len(out)):
        out[i] = 0
        add(a, i, out, i, a_factor)
        add(b, i, out, i, b_factor)
        total += dot(out, i, other, i)
    result[0] = total


@kernel
def centre_and_scale(
    vector: SinglesIn2,
    centre: SinglesIn,
    biases: SinglesIn,
    factors: SinglesIn,
    out: SinglesOut2,
    sums: DoublesOut,
) -> None:
    """With c = vector − centre ⊗ biases, for (features, outputs): out = factors × c, unless `out` is empty.

    Adds Σ c × out and then Σ centre × out to `sums`, for each output.
    """
    outputs, writes = vector.shape[1], len(out) > 0
    squares, shifts = sums[:outputs], sums[outputs:]
    if outputs == 1:
        square = shift = 0.0
        for j in range(len(centre)):
            centred = vector[j, 0] - centre[j] * biases[0]
            scaled = centred * factors[j]
            square, shift = square + centred * scaled, shift + centre[j] * scaled
            if writes:
                out[j, 0] = scaled
        squares[0], shifts[0] = square, shift
        return
    for j in range(len(centre)):
        row, own, factor = vector[j], centre[j], factors[j]
        for k in range(outputs):
            centred = row[k] - own * biases[k]
            squares[k] += centred * centred * factor
            shifts[k] += own * centred * factor
        if writes:
            target = out[j]
            for k in range(outputs):
                target[k] = (row[k] - own * biases[k]) * factor
