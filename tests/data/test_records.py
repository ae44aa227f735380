import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, vstack

from bigs.data import codec, csr
from bigs.data.records import ARRAYS, Records, concatenate

ROWS, WIDTH = 30, 9


@pytest.fixture(params=[0, 0.4], ids=["dense", "sparse"])
def matrix(request):
    random = np.random.default_rng(0)
    values = random.random((ROWS, WIDTH), np.float32)
    return csr_array(values * (random.random(values.shape) < request.param * random.random((ROWS, 1))))


@pytest.fixture
def records(matrix):
    rows = np.arange(ROWS)
    numbers, categories = np.outer(rows, [1, 2]).astype(np.float32), rows[:, None].astype(np.uint64)
    records = Records.of_features(numbers, categories, csr.from_scipy(matrix))
    return replace(records, labels=rows / 2, row_numbers=rows, label_ranks=rows.astype(np.uint32))


def assert_rows(found, records, matrix, rows):
    expected = {name: array[rows] for name, array in records.arrays("row").items()}
    expected |= {"starts": matrix[rows].indptr, "indices": matrix[rows].indices, "values": matrix[rows].data}
    assert found.arrays().keys() == expected.keys()
    for name, array in found.arrays().items():
        assert array.dtype == ARRAYS[name].dtype
        np.testing.assert_array_equal(array, expected[name])


def decoded(data):
    return codec.decode(io.BytesIO(data).read, len(data))


def test_every_array_follows_its_rows(records, matrix):
    chosen = np.array([7, 29, 0, 7, 12])
    assert_rows(records.take(chosen), records, matrix, chosen)
    assert_rows(records.slice(5, 20).copy(), records, matrix, np.arange(5, 20))
    joined = concatenate([records.slice(20, 25), records.slice(3, 3), records.slice(1, 4)])
    assert_rows(joined, records, matrix, np.r_[20:25, 1:4])
    assert_rows(decoded(b"".join(codec.encode(records))), records, matrix, np.arange(ROWS))


def test_the_size_of_rows_is_that_of_their_arrays(records):
    sizes = [records.slice(0, rows).nbytes - 8 for rows in range(ROWS + 1)]  # Less the 0 that opens `starts`.
    assert list(map(records.bytes_before, range(ROWS + 1))) == sizes


def test_sparse_rows_are_taken_and_stacked_as_scipy_does(matrix):
    rows, chosen = csr.from_scipy(matrix), np.array([4, 4, 29, 0, 9, 17], np.uint32)
    stacked = csr.stack([csr.take(rows, chosen), csr.take(rows, chosen[:0]), rows])
    np.testing.assert_array_equal(csr.densify(stacked, WIDTH), vstack([matrix[chosen], matrix]).toarray())


def test_a_block_lists_its_arrays(records):
    _, header, *_ = codec.encode(records)
    assert ["numbers", "<f4", [ROWS, 2]] in json.loads(header[len(codec.MARK) + 2 :])


def test_any_flipped_bit_or_cut_in_a_block_is_noticed(records):
    data = b"".join(codec.encode(records.slice(0, 3)))
    for position in range(len(data)):
        flips = [
            data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :] for bit in range(8)
        ]
        for damaged in [data[:position], *flips]:
            with pytest.raises(codec.DamagedBlockError):
                decoded(damaged)
