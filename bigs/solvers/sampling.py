"""Which rows a partition is updated on. Spans are taken one at a time, so a streamed pass equals a cached one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigs.kernels.layout import Indices, Integers
from bigs.randomness import drawn, generator, shuffled, stream
from bigs.serialization import serializable
from bigs.solvers.options import Sampling
from bigs.solvers.scans import Batch, PartitionReader, View

_LEAST_DRAW = 2**16


@serializable
@dataclass(frozen=True)
class Sampler:
    sampling: Sampling
    instances: int | None
    seed: int
    iteration: int
    """From 0, counting an initial model's too."""

    def orders(self, source: PartitionReader, view: View, sizes: Integers) -> Iterator[tuple[Batch, Indices]]:
        """Batches, each with the rows to take from it. `sizes` are the spans' training rows."""
        rows = int(sizes.sum())
        wanted = rows if self.instances is None or not rows else self.instances
        per_lap = max(rows, _LEAST_DRAW) if self.sampling == "replacement" else rows
        for lap, done in enumerate(range(0, wanted, per_lap or 1)):
            name = self.seed, self.iteration, source.partition.index, lap
            runs = self._runs(sizes, min(per_lap, wanted - done), self.iteration * wanted % rows, name)
            batches = source.batches(view, [span for span, _, _ in runs])
            for batch, (span, first, count) in zip(batches, runs, strict=True):
                if self.sampling == "replacement":
                    yield batch, drawn(batch.training_rows, count, stream(*name, span))
                elif self.sampling == "shuffle":
                    yield batch, shuffled(batch.training_rows, stream(*name, span))[:count]
                else:
                    yield batch, batch.training_rows[first : first + count]

    def _runs(
        self, sizes: Integers, wanted: int, offset: int, name: tuple[int, ...]
    ) -> list[tuple[int, int, int]]:
        """For one lap: a span, its first row if sequential, and how many rows it gives."""
        if self.sampling == "sequential":
            ends = np.cumsum(np.tile(sizes, 2))
            starts = ends - np.tile(sizes, 2)
            spans, firsts = np.tile(np.arange(len(sizes)), 2), np.maximum(offset - starts, 0)
            counts = np.minimum(ends, offset + wanted) - starts - firsts
        elif len(sizes) == 1:
            return [(0, 0, wanted)]
        else:
            random = generator(*name)
            spans, firsts = random.permutation(len(sizes)), np.zeros(len(sizes), np.int64)
            if self.sampling == "replacement":
                counts = random.multinomial(wanted, sizes[spans] / sizes.sum())
            else:
                counts = np.diff(np.minimum(np.cumsum(sizes[spans]), wanted), prepend=0)
        return [
            (span, first, count) for span, first, count in np.c_[spans, firsts, counts].tolist() if count > 0
        ]
