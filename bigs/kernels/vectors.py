"""The preconditioner of a wide table, in one sweep over a long vector of float32."""

from bigs.kernels.compiling import kernel
from bigs.kernels.layout import DoublesOut, SinglesIn, SinglesIn2, SinglesOut2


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
