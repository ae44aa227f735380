import contextlib
import gzip
import os
from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from bigs.data.readers import sources
from bigs.data.schema import stable_hashes
from bigs.errors import BigsError

quick = settings(max_examples=int(os.environ.get("BIGS_EXAMPLES", 60)), derandomize=True, deadline=None)
numbers = st.floats(-1000, 1000, width=32)
line_ends = st.sampled_from(["\n", "\r\n", "\r"])
chunk_sizes = st.sampled_from([23, 61, 4096])


@quick
@given(
    rows=st.lists(
        st.tuples(st.text('ab é,;\t"\n', max_size=6), numbers, st.booleans()), min_size=1, max_size=8
    ),
    separator=st.sampled_from(",;\t"),
    padding=st.sampled_from(["", " "]),
    end=line_ends,
    chunk=chunk_sizes,
    zipped=st.booleans(),
)
def test_any_cell_survives_any_spelling_and_any_cut(read, rows, separator, padding, end, chunk, zipped):
    def spelled(cell, always_quoted):
        if always_quoted or separator in cell or "\n" in cell or cell.strip().startswith('"'):
            cell = '"' + cell.replace('"', '""') + '"'
        return padding + cell + padding

    lines = [f"c{separator}x"] + [f"{spelled(cell, quote)}{separator}{x!r}" for cell, x, quote in rows]
    content = ("\n".join(lines) + "\n").replace("\n", end).encode()
    keys = {"separator": separator, "quote": '"', "header": True, "categorical": "c", "label": "x"}
    with mock.patch.object(sources, "CHUNK_BYTES", chunk):
        result = read(gzip.compress(content) if zipped else content, **keys).rows
    assert result.categories[:, 0].tolist() == stable_hashes(cell.strip() for cell, _, _ in rows).tolist()
    assert result.labels.tolist() == [x for _, x, _ in rows]


@quick
@given(
    rows=st.lists(st.dictionaries(st.integers(0, 10**6), numbers, max_size=4), max_size=8),
    gap=st.sampled_from([" ", "  ", "\t"]),
    tail=st.sampled_from(["", " ", " # 1:2", "\n"]),
    end=line_ends,
    chunk=chunk_sizes,
)
def test_libsvm_pairs_survive_any_spelling_and_any_cut(read, rows, gap, tail, end, chunk):
    rows = [{1: 1.0}, *rows]
    lines = [gap.join([str(n), *(f"{i}:{v!r}" for i, v in row.items())]) + tail for n, row in enumerate(rows)]
    with mock.patch.object(sources, "CHUNK_BYTES", chunk):
        result = read("\n".join(lines).replace("\n", end)).rows
    assert result.labels.tolist() == list(range(len(rows)))
    assert np.diff(result.starts).tolist() == [len(row) for row in rows]
    pairs = [pair for row in rows for pair in sorted(row.items())]
    assert list(zip(result.indices.tolist(), result.values.tolist(), strict=True)) == pairs


@quick
@given(cell=st.text("019.eE+- x", min_size=1, max_size=5).filter(str.strip))
def test_a_cell_is_a_number_exactly_when_python_reads_one(read, match, cell):
    expected = found = None
    with contextlib.suppress(ValueError):
        expected = [np.float32(float(cell))] if abs(float(cell)) < 3e38 else None
    with contextlib.suppress(BigsError):
        found = match(f"x,y\n{cell},0\n", read("x,y\n1,0\n").schema).rows.numbers[0].tolist()
    assert found == expected


@quick
@given(
    text=st.text('01a,,;: \t"#.\n\n\r', max_size=30),
    training=st.sampled_from(["a,y\n1,0\n", "1 1:1\n", None]),
)
def test_any_text_is_read_without_inventing_rows_or_is_refused_by_name(read, match, text, training):
    try:
        result = match(text, read(training).schema) if training else read(text)
    except BigsError as error:
        assert ".txt" in str(error)
    else:
        assert sum(map(len, result.blocks)) <= len(text.splitlines())
