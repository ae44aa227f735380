import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bigs.data.schema import Schema
from bigs.data.table import Table

IMPORTS = st.lists(st.lists(st.integers(1, 20), min_size=1, max_size=4).map(tuple), min_size=1, max_size=4)


@settings(derandomize=True, database=None, deadline=None)
@given(IMPORTS, st.integers(1, 12))
def test_partitions_share_out_every_row_and_every_import_evenly(imports, partitions):
    table = Table("t", Schema((), None), partitions, tuple(imports), 0)
    firsts = np.cumsum([0, *(size for sizes in imports for size in sizes)])
    owners = np.full(table.rows, -1)
    for partition in range(partitions):
        for span in table.spans(partition, partitions):
            assert span.position == firsts[span.block] + span.start
            rows = slice(span.position, firsts[span.block] + span.stop)
            assert (owners[rows] == -1).all()
            owners[rows] = partition
    assert owners.min() >= 0
    for part in (owners, *np.split(owners, np.cumsum([sum(sizes) for sizes in imports])[:-1])):
        assert np.ptp(np.bincount(part, minlength=partitions)) <= 1
