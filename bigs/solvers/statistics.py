"""The survey, which is the first pass: what training must know of a split's training rows before it can begin."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigs import kernels
from bigs.kernels.layout import Doubles, Integers
from bigs.randomness import shuffled, stream
from bigs.serialization import serializable
from bigs.solvers.scans import Batch, PartitionReader, Scan, Steps, View
from bigs.table.csr import entry_count
from bigs.table.products import parts

_SAMPLED_SPANS = 16


@serializable
@dataclass(frozen=True, eq=False)
class Moments:
    """Of the features that occur. A missing number is left out, and an absent sparse entry is a zero."""

    features: Integers
    known: Doubles
    mean: Doubles
    squares: Doubles
    """Σ (x − mean)²"""

    @staticmethod
    def about(
        origin: Doubles, features: Integers, known: Doubles, sums: Doubles, squares: Doubles
    ) -> "Moments":
        mean = sums / np.maximum(known, 1)
        return Moments(features, known, origin + mean, np.maximum(squares - sums * mean, 0))

    @staticmethod
    def merged(parts: "Sequence[Moments]", rows: Sequence[float]) -> "Moments":
        occurs = np.zeros(max(part.features.max(initial=0) for part in parts) + 1, np.bool_)
        for part in parts:
            occurs[part.features] = True
        features, place = np.flatnonzero(occurs), np.cumsum(occurs) - 1
        known, mean, squares = np.zeros((3, len(features)))
        for part, count in zip(parts, rows, strict=True):
            at = place[part.features]
            more, gap = np.full(len(features), count), -mean
            more[at] = part.known
            gap[at] += part.mean
            share = more / np.maximum(known + more, 1)
            squares[at] += part.squares
            squares += gap * gap * known * share
            mean += gap * share
            known += more
        return Moments(features, known, mean, squares)


@serializable
@dataclass(frozen=True, eq=False)
class ColumnStats:
    rows: float
    sizes: list[Integers]
    """For each partition, the training rows in each of its spans."""
    moments: Moments
    labels: Moments
    class_counts: Doubles
    entries: float
    """The stored values per row."""

    @property
    def label_deviation(self) -> float:
        return float(np.sqrt(self.labels.squares[0] / self.rows))


@serializable
@dataclass(frozen=True, eq=False)
class Survey(Scan):
    view: View
    sample_size: int
    """For each partition."""

    def identity(self) -> Hashable:
        return self.view.key, self.sample_size

    def run(self, source: PartitionReader) -> Steps[tuple[ColumnStats, Batch | None]]:
        view, spans = self.view, source.partition.spans
        columns, classes = _Columns(view), np.zeros(len(view.target.classes))
        sizes, labels = [], []
        samples: list[Batch] = []
        sampled = range(0, len(spans), -(-len(spans) // _SAMPLED_SPANS) or 1)
        sampled_rows = sum(spans[at].stop - spans[at].start for at in sampled)
        entries = 0
        for at, batch in enumerate(source.batches(view)):
            sizes.append(int(batch.training_count))
            entries += entry_count(batch.rows)
            if sizes[-1]:
                columns.add(batch)
                if view.target.purpose == "classifier":
                    classes += np.bincount(view.target.indices_of(batch.y), batch.counts, len(classes))
                labels.append(
                    _label_moments(batch if view.target.purpose == "regressor" else None, sizes[-1])
                )
                if at in sampled or not samples:
                    share = -(-self.sample_size * len(batch) // sampled_rows)
                    order = shuffled(batch.training_rows, stream("sample", spans[at].position))
                    samples.append(batch.take(order[:share]))
            yield
        rows, stored = float(sum(sizes)), sum(span.stop - span.start for span in spans)
        stats = ColumnStats(
            rows,
            [np.array(sizes, np.int64)],
            columns.moments(rows),
            Moments.merged(labels or [_label_moments(None, 0)], [0] * (len(labels) or 1)),
            classes,
            entries / max(stored, 1),
        )
        return stats, Batch.joined(samples) if samples else None


def merge_surveys(results: Sequence[Any]) -> tuple[ColumnStats, Batch | None]:
    """The stats of all the partitions, and a sample of their unscaled training rows in random order."""
    parts: list[ColumnStats] = [stats for stats, _ in results]
    rows = [part.rows for part in parts]
    stats = ColumnStats(
        sum(rows),
        [part.sizes[0] for part in parts],
        Moments.merged([part.moments for part in parts], rows),
        Moments.merged([part.labels for part in parts], rows),
        np.sum([part.class_counts for part in parts], axis=0),
        float(np.mean([part.entries for part in parts])),
    )
    if not stats.rows:
        return stats, None
    sample = Batch.joined([sample for _, sample in results if sample is not None])
    return stats, sample.take(shuffled(len(sample), stream("sample")))


class _Columns:
    """Sums about the first training row, which keeps the variance of a column that is far from zero."""

    def __init__(self, view: View) -> None:
        self._numbers = view.features.numbers[0]
        self._origin: Doubles | None = None
        self._dense, self._sparse = np.zeros((3, len(self._numbers))), np.zeros((view.features.width, 2))

    def add(self, batch: Batch) -> None:
        counts = np.ones(len(batch)) if batch.counts is None else batch.counts
        for part, _ in parts(batch.rows):
            if isinstance(part, np.ndarray):
                if self._origin is None:
                    self._origin = np.nan_to_num(part[(counts > 0).argmax()]).astype(np.float64)
                kernels.products.add_moments(part, counts, self._origin, self._dense)
            else:
                kernels.products.add_powers(part, counts, self._sparse)

    def moments(self, rows: float) -> Moments:
        occurs = self._sparse[:, 1] > 0
        occurs[self._numbers] = True
        at = np.flatnonzero(occurs)
        (sums, squares), (missing, origin) = self._sparse[at].T, np.zeros((2, len(at)))
        numbers = np.searchsorted(at, self._numbers)
        missing[numbers], sums[numbers], squares[numbers] = self._dense
        origin[numbers] = 0 if self._origin is None else self._origin
        return Moments.about(origin, at, rows - missing, sums, squares)


def _label_moments(batch: Batch | None, rows: int) -> Moments:
    y = np.zeros(1) if batch is None else batch.y if batch.counts is None else batch.y[batch.training_rows]
    return Moments(np.zeros(1, np.int64), *np.array([[rows], [y.mean()], [y.var() * rows]]))
