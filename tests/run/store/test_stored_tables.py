import json
import resource
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bigs.errors import BigsError
from bigs.run.store import processes
from tests.run.engine.toy_programs import SCHEMA, dense_block, import_blocks, submit, toy_blocks
from tests.run.store.inspection import assert_whole, bytes_on_disk, count, flip_a_bit, sql

LARGE_BLOCK = dense_block(32_000, width=28)


def stored_blocks(store, job):
    submission = store.submission(job)
    return [submission.read_block("t", block) for block in submission.blocks["t"]]


def assert_same(found, expected):
    for left, right in zip(found, expected, strict=True):
        for name, array in left.arrays().items():
            np.testing.assert_array_equal(array, getattr(right, name), strict=True)
            assert array.flags.aligned and array.flags.c_contiguous


def test_blocks_come_back_as_they_were_written(store):
    sparse = replace(
        dense_block(3, width=0),
        categories=np.array([[1], [2**64 - 1], [3]], np.uint64),
        starts=np.array([0, 2, 2, 3]),
        indices=np.array([1, 7, 2**32 - 1], np.uint32),
        values=np.array([0.5, np.nan, -1], np.float32),
    )
    blocks = [dense_block(7), sparse, LARGE_BLOCK]
    table = import_blocks(store, blocks)
    assert table == store.tables.get("t")
    assert table.imports == ((7, 3, 32_000),)
    assert_same(stored_blocks(store, submit(store)), blocks)


def test_a_view_keeps_its_rows_while_other_blocks_are_read(store):
    import_blocks(store, [LARGE_BLOCK, dense_block(32_000, seed=1, width=28)])
    submission = store.submission(submit(store))
    first, second = submission.blocks["t"]
    view = submission.read_block("t", first).numbers[5:].T
    submission.read_block("t", second)
    np.testing.assert_array_equal(view, LARGE_BLOCK.numbers[5:].T)


@pytest.mark.parametrize("position", [0, 8, 15, 100, -1])
def test_a_damaged_block_is_never_returned(store, position):
    import_blocks(store)
    flip_a_bit(store.path, "blocks", "data", position)
    with pytest.raises(BigsError, match=r'table "t" is damaged.*--replace'):
        stored_blocks(store, submit(store))


def test_an_existing_table_needs_replace_or_append(store):
    import_blocks(store)
    with pytest.raises(BigsError, match=r"--replace.*--append"), store.tables.importing("t", "new"):
        pytest.fail("it should fail before any row is read")


def test_a_missing_table_is_met_with_the_nearest_name(store):
    import_blocks(store, name="iris")
    with pytest.raises(BigsError, match='Did you mean "iris"'):
        store.tables.get("irsi")


@pytest.mark.parametrize("name", ["x'; DROP TABLE jobs; --", "../../t", "%", "größe"])
def test_a_name_is_only_a_name(store, name):
    import_blocks(store)
    import_blocks(store, name=name)
    assert store.tables.get(name).name == name
    assert store.tables.drop(name)
    assert [table.name for table in store.tables.list()] == ["t"]


@pytest.mark.parametrize("name", ["", " ", "a\nb", "\udcff"])
def test_an_unprintable_name_is_refused(store, name):
    with pytest.raises(BigsError, match="cannot be a table's name"):
        import_blocks(store, name=name)


def test_a_job_keeps_the_version_that_it_was_submitted_on(store):
    first, more, other = toy_blocks(), toy_blocks(2, seed=10), toy_blocks(1, seed=20)
    import_blocks(store, first, mode="append")
    before = submit(store)
    assert import_blocks(store, more, mode="append").imports == ((40, 40, 40), (40, 40))
    between = submit(store)
    import_blocks(store, other, mode="replace")
    assert_same(stored_blocks(store, before), first)
    assert_same(stored_blocks(store, between), first + more)
    store.jobs.cancel(between)
    assert count(store.path, "blocks") == 4
    store.jobs.delete(before)
    assert count(store.path, "blocks") == 1


@pytest.mark.parametrize(("mode", "message"), [("new", "already a table"), ("append", "changed by another")])
def test_of_two_overlapping_imports_the_later_to_end_is_refused(store, mode, message):
    with pytest.raises(BigsError, match=message), store.tables.importing("t", mode) as writer:
        writer.add(dense_block(5))
        import_blocks(store)
        writer.publish(SCHEMA, 1, True)
    assert store.tables.get("t").rows == 120
    assert count(store.path, "blocks") == 3


def test_drop_refuses_what_a_running_job_reads_and_then_frees_the_space(store):
    empty = bytes_on_disk(store.path)
    import_blocks(store, [LARGE_BLOCK] * 5)
    job = submit(store)
    with pytest.raises(BigsError, match=f"job.cancel {job}"):
        store.tables.drop("t")
    store.jobs.cancel(job)
    assert store.tables.drop("t") is True
    assert store.tables.drop("t") is False
    assert bytes_on_disk(store.path) < empty + 2**17


def test_an_interrupted_import_leaves_the_store_as_it_was(store):
    table = import_blocks(store)
    before = bytes_on_disk(store.path)
    with pytest.raises(KeyboardInterrupt), store.tables.importing("t", "replace") as writer:
        for _ in range(12):
            writer.add(LARGE_BLOCK)
        raise KeyboardInterrupt
    assert store.tables.list() == [table]
    assert bytes_on_disk(store.path) <= before


def test_a_full_disk_leaves_the_store_as_it_was(store):
    table = import_blocks(store)
    before = bytes_on_disk(store.path)
    with store._database.writing() as connection:
        connection.execute("PRAGMA max_page_count = 200")
    with pytest.raises(BigsError, match="is full"):
        import_blocks(store, [LARGE_BLOCK] * 5, mode="append")
    assert store.tables.list() == [table]
    assert bytes_on_disk(store.path) <= before
    assert_whole(store.path)


def test_the_space_comes_back_when_the_main_file_could_not_take_the_wal(store):
    table = import_blocks(store)
    before, limits = bytes_on_disk(store.path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (80 * 2**20, limits[1]))
    try:
        with pytest.raises(BigsError, match="free space"):
            import_blocks(store, [LARGE_BLOCK] * 60, name="large")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert store.tables.list() == [table]
    assert bytes_on_disk(store.path) <= before


def test_blocks_are_reclaimed_from_a_killed_import_and_not_from_a_live_one(store):
    program = (
        "import os, pathlib, sys; from bigs.run.store import StoreFile; from tests.run.engine.toy_programs import *\n"
        "with StoreFile(pathlib.Path(sys.argv[1]), create=True).tables.importing('killed', 'new') as writer:\n"
        "    for block in toy_blocks(20): writer.add(block)\n"
        "    os._exit(0)"
    )
    with store.tables.importing("t", "new") as live:
        live.add(dense_block(5))
        subprocess.run([sys.executable, "-c", program, store.path], check=True)
        assert count(store.path, "blocks") > 1
        store.tables.drop("absent")
        live.publish(SCHEMA, 1, True)
    assert sql(store.path, "SELECT import_id FROM blocks") == [(1,)]


def test_a_process_is_dead_when_its_pid_has_gone_to_another():
    host, pid, start = json.loads(processes.this_process())
    assert processes.is_dead(json.dumps([host, pid, start])) is False
    assert processes.is_dead(json.dumps([host, pid, start - 100])) is True
    assert processes.is_dead(json.dumps(["elsewhere", pid, start])) is None
