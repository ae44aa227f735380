"""The benchmarks' data. All is synthetic and seeded, except Fashion-MNIST."""

import gzip
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

FASHION = Path("/usr/share/datasets/fashion-mnist")
"""Where Debian's dataset-fashion-mnist puts it."""


def _labels(margins, random):
    """±1 from a logistic model whose margins have a deviation of 2."""
    margins = (margins - margins.mean()) * (2 / margins.std()) + 0.3
    return np.where(margins + random.logistic(size=len(margins)) > 0, 1, -1)


def dense(rows, columns, correlation=0.0, seed=0):
    """Standard normal columns, of which neighbours have `correlation`."""
    random = np.random.default_rng([columns, seed])
    truth = np.random.default_rng(columns).standard_normal(columns, np.float32)
    x = random.standard_normal((rows, columns), np.float32)
    if correlation:
        gaps = np.abs(np.subtract.outer(np.arange(columns), np.arange(columns)))
        x = x @ np.linalg.cholesky(correlation**gaps).T.astype(np.float32)
    return x, _labels(x @ truth, random)


def words(rows=700_000, columns=47_000, per_row=75):
    """Documents of unit length, with Zipf's frequencies and inverse-document-frequency weights."""
    random = np.random.default_rng(columns)
    chances = np.cumsum(1 / (np.arange(columns) + 20.0))
    drawn = round(per_row * 1.04)  # some fall on the same word
    ranks = np.searchsorted(chances, random.random(rows * drawn) * chances[-1]).astype(np.int32)
    place = random.permutation(columns).astype(np.int32)
    starts = np.arange(0, len(ranks) + 1, drawn, dtype=np.int32)
    x = scipy.sparse.csr_array((np.log(ranks + 20, dtype=np.float32), place[ranks], starts), (rows, columns))
    x.sum_duplicates()
    x.data /= np.repeat(np.sqrt(np.add.reduceat(x.data**2, x.indptr[:-1])), np.diff(x.indptr))
    return x, _labels(x @ random.standard_normal(columns, np.float32), random)


def clusters(rows=1_000_000, columns=28, count=16):
    random = np.random.default_rng(count)
    centres = random.standard_normal((count, columns), np.float32)
    return centres[random.integers(count, size=rows)] + random.standard_normal((rows, columns), np.float32)


def fashion(part="train"):
    """Pixels from 0 to 1, and ten classes (Xiao, Rasul and Vollgraf, 2017)."""
    images, labels = (
        np.frombuffer(
            gzip.decompress((FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=head
        )
        for name, head in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return images.reshape(len(labels), -1) / np.float32(255), labels.astype(np.int64)


def write_csv(path, x, y):
    frame = pl.from_numpy(x, [f"x{at}" for at in range(x.shape[1])]).with_columns(y=y)
    frame.write_csv(path, float_precision=5)


def write_libsvm(path, x, y, after_label=""):
    """Dense rows. With `after_label=" |"`, this is Vowpal Wabbit's format."""
    cells = [pl.format(f"{at + 1}:{{}}", pl.col(f"x{at}").round(5)) for at in range(x.shape[1])]
    frame = pl.from_numpy(x, [f"x{at}" for at in range(x.shape[1])]).with_columns(y=y).lazy()
    lines = frame.select(
        pl.format("{}" + after_label, "y"), *(cell.alias(str(at)) for at, cell in enumerate(cells))
    )
    lines.sink_csv(path, separator=" ", include_header=False, quote_style="never")
