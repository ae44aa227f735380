"""Numbering a long column's distinct cells."""

import numpy as np
import polars as pl
import pytest

from bigs.data.readers.cells import factorize


@pytest.mark.parametrize("skew", [1.1, 2.0])
def test_the_codes_give_the_cells_back(skew):
    cells = "level " + pl.Series(np.random.default_rng(0).zipf(skew, 100_000)).cast(pl.String)
    distinct, codes = factorize(cells)
    assert distinct.gather(codes).equals(cells)
    assert len(distinct) == cells.n_unique()
