import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bigs.data.table import Span
from bigs.run.engine import cache as cache_module
from bigs.run.engine.cache import SpanCache
from bigs.run.engine.partition import rows_of
from tests.run.engine.toy_programs import dense_block


def misses(cache, keys, job=1, round_=0):
    loaded = []
    for key in keys:
        cache.get(key, lambda key=key: loaded.append(key) or np.zeros(100, np.uint8), job, round_)
    return len(loaded)


def test_a_cyclic_scan_keeps_what_fits_and_streams_the_rest():
    cache = SpanCache(650)
    assert [misses(cache, range(10), round_=round_) for round_ in range(20)] == [10] + [4] * 19
    assert cache.nbytes == 600


def test_an_ended_jobs_spans_serve_the_next_job_or_make_way_for_it():
    cache = SpanCache(300)
    misses(cache, "abc", job=1)
    assert [misses(cache, "xy", job=2) for _ in range(2)] == [2, 2]
    cache.release(1)
    assert [misses(cache, "axy", job=2) for _ in range(2)] == [2, 0]


def test_spans_make_way_when_their_job_has_gone_on_to_others():
    cache = SpanCache(300)
    misses(cache, "abc")
    assert [misses(cache, "xyz", round_=round_) for round_ in range(1, 12)][-1] == 0


def test_an_idle_jobs_spans_make_way(monkeypatch):
    cache = SpanCache(100)
    misses(cache, "a", job=1)
    monkeypatch.setattr(cache_module, "IDLE_SECONDS", -1)
    assert [misses(cache, "x", job=2) for _ in range(2)] == [1, 0]


def test_threads_that_want_one_span_load_it_once():
    cache, loads, together = SpanCache(100), [], threading.Barrier(4)

    def get(_):
        together.wait()
        return cache.get("a", lambda: loads.append(np.sort(np.random.rand(10**5))) or np.zeros(1), 1, 0)

    with ThreadPoolExecutor(4) as pool:
        assert len({id(value) for value in list(pool.map(get, range(4)))}) == len(loads) == 1


def test_a_part_of_a_block_does_not_keep_the_whole():
    block = dense_block(10)
    assert rows_of(block, Span(0, 0, 10, 0)) is block
    part = rows_of(block, Span(0, 2, 5, 2))
    np.testing.assert_array_equal(part.numbers, block.numbers[2:5])
    assert part.numbers.base is None
