import errno
import io
import tempfile

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_array

from bigs.data.readers import InMemory, shuffle, sources
from bigs.data.schema import stable_hashes
from bigs.errors import BigsError

ROWS = 6000
SORTED = {
    "dense": "".join(f"{row},c{row % 7},{row * 3 // ROWS}\n" for row in range(ROWS)),
    "sparse": "".join(f"{row * 3 // ROWS} 1:{row}{' 2:1' * (row % 2)}\n" for row in range(ROWS)),
}


@pytest.fixture(autouse=True)
def small_runs(monkeypatch):
    monkeypatch.setattr(shuffle, "RUN_BYTES", 40_000)
    monkeypatch.setattr(shuffle, "_SMALL_RUNS", 7)
    monkeypatch.setattr(shuffle, "BLOCK_BYTES", 12_000)


@pytest.mark.parametrize("form", SORTED)
def test_each_block_of_a_sorted_file_is_a_fair_sample(read, tmp_path, form):
    result = read(SORTED[form], scratch=tmp_path)
    assert len(result.blocks) >= 20
    for block in result.blocks[:-1]:
        assert 12_000 <= block.nbytes < 12_100
        assert np.abs(np.bincount(block.labels.astype(int)) / len(block) - 1 / 3).max() < 0.12
    rows = result.rows
    values = rows.numbers[:, 0] if form == "dense" else rows.values[rows.starts[:-1]]
    assert values.tolist() == rows.row_numbers.tolist() == list(range(ROWS))
    assert abs(np.corrcoef(result.stored.row_numbers[1:], result.stored.row_numbers[:-1])[0, 1]) < 0.05
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("form", SORTED)
@pytest.mark.parametrize("shuffled", [True, False])
def test_blocks_depend_on_neither_spilling_nor_chunks(read, tmp_path, monkeypatch, form, shuffled):
    in_memory = read(SORTED[form], shuffle=shuffled)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 7001)
    assert read(SORTED[form].replace("\n", "\r\n"), scratch=tmp_path, shuffle=shuffled).bits == in_memory.bits


def test_short_lines_come_in_small_batches_and_keep_their_numbers(read, match, monkeypatch):
    whole = read(SORTED["dense"])
    monkeypatch.setattr(sources, "CHUNK_LINES", 500)
    assert read(SORTED["dense"]).bits == whole.bits
    assert max(map(len, match(SORTED["dense"], whole.schema).blocks)) <= 500
    with pytest.raises(BigsError, match=f"line {ROWS + 1}:"):
        read(SORTED["dense"] + "1,c\n")


def test_the_few_rows_that_end_a_file_fall_in_any_block(read, monkeypatch):
    monkeypatch.setattr(shuffle, "BLOCK_BYTES", 3_200)
    text = "".join(f"{row},0\n" for row in range(1001))  # Four runs of 250 rows, and one of a single row.
    places = [int(read(text, seed=seed).stored.row_numbers.argmax()) for seed in range(40)]
    assert np.bincount(np.array(places) * 2 // 1001).min() >= 10


def test_picked_rows_keep_their_entries(read):
    random = np.random.default_rng(0)
    dense = random.random((200, 12), np.float32) * (random.random((200, 12)) < random.random((200, 1)))
    rows = random.permutation(200)[:150]
    taken = read(InMemory(csr_array(dense)), shuffle=False).stored.take(rows)
    assert (csr_array((taken.values, taken.indices, taken.starts), (150, 12)).toarray() == dense[rows]).all()


def test_the_seed_chooses_the_order_and_shuffle_false_keeps_it(read):
    assert read(SORTED["dense"], seed=1).bits != read(SORTED["dense"]).bits
    assert read(SORTED["dense"], shuffle=False).stored.row_numbers.tolist() == list(range(ROWS))


def test_ranks_count_each_label_in_storage_order(read):
    stored = read(SORTED["dense"]).stored
    for label in range(3):
        assert stored.label_ranks[stored.labels == label].tolist() == list(range(ROWS // 3))


def test_a_full_disk_is_an_error_that_names_the_folder(read, tmp_path, monkeypatch):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(tempfile, "TemporaryFile", lambda dir: FullDisk())
    with pytest.raises(BigsError, match=f"{tmp_path.name}.*No space left"):
        read(SORTED["dense"], scratch=tmp_path)


def test_a_data_frame_is_shuffled_as_its_file_is(read, tmp_path):
    frame = pl.read_csv(SORTED["dense"].encode(), has_header=False)
    assert read(InMemory(frame)).bits == read(SORTED["dense"], scratch=tmp_path).bits


@pytest.mark.parametrize("limit", [50, 2000, 2**16])
def test_categories_follow_their_rows_however_many_fit_a_dictionary(read, tmp_path, monkeypatch, limit):
    for module in ("bigs.data.records", "bigs.data.readers.encoding"):
        monkeypatch.setattr(f"{module}.MAX_DICTIONARY", limit)
    monkeypatch.setattr(sources, "CHUNK_BYTES", 7001)
    names = [f"c{row // 2}" for row in range(ROWS)]
    rows = read("c,y\n" + "".join(f"{name},0\n" for name in names), scratch=tmp_path).rows
    assert rows.categories[:, 0].tolist() == stable_hashes(names).tolist()
