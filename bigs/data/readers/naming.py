"""Counting the words and hashed categories of an import, so that the commonest keep their names."""

import numpy as np

from bigs.data.readers.words import Hashes, Tokens, run_hashes
from bigs.data.schema import HASHED_WIDTH, hashed_width
from bigs.data.vocabulary import COUNT_BITS, MAX_COUNT, MAX_NAME_BYTES, Vocabulary, as_name, keys_of
from bigs.kernels.layout import Integers

_COUNTED_IN_FULL = 2**16
"""Of more words than this at a time, a sample is counted."""
_WORD_STEP, _RUN_STEP = 32, 6
"""A sample has at least one in so many. That of runs is the larger, since only it can find them."""


def with_categories(known: Vocabulary, categories: list[str], hashes: Hashes, counts: Integers) -> Vocabulary:
    keys, firsts, places = np.unique(keys_of(hashes), return_index=True, return_inverse=True)
    totals = np.bincount(places, counts, len(keys)).astype(np.int64)
    return known.adding(
        keys, totals, lambda new: [as_name(categories[at].encode()) for at in firsts[new].tolist()]
    )


def with_words(known: Vocabulary, tokens: Tokens, ngrams: int) -> Vocabulary:
    """Counts a sample, and then every word whose slot still has no name."""
    hashes, count = tokens.hashes, len(tokens.hashes)
    firsts, step = _sample(count, _WORD_STEP)
    known = _with_runs(known, tokens, firsts, hashes[firsts], 1, step)
    if step > 1:
        width = hashed_width(ngrams)
        is_unnamed = np.ones(width, np.bool_)
        is_unnamed[known.slots(width)] = False
        firsts = np.concatenate(
            [
                at
                + np.flatnonzero(is_unnamed.take(hashes[at : at + HASHED_WIDTH].view(np.int64) & width - 1))
                for at in range(0, count, HASHED_WIDTH)
            ]
        )
        known = _with_runs(known, tokens, firsts, hashes[firsts], 1, 1)
    if ngrams > 1:
        is_row_start = np.zeros(count + 1, np.bool_)
        is_row_start[tokens.row_ends] = True
        firsts, step = _sample(count, _RUN_STEP)
        runs = hashes[firsts]
        for more in range(1, ngrams):
            goes_on = ~is_row_start[firsts + more]
            firsts = firsts[goes_on]
            runs = run_hashes(runs[goes_on], hashes[firsts + more])
            known = _with_runs(known, tokens, firsts, runs, more + 1, step)
    return known


def _sample(count: int, longest_step: int) -> tuple[Integers, int]:
    """One position from each step. A fixed one would miss words of rows that all have one length."""
    step = min(count // _COUNTED_IN_FULL + 1, longest_step)
    starts = np.arange(0, count - step + 1, step)
    return starts + np.random.default_rng(0).integers(step, size=len(starts), dtype=np.uint8), step


def _with_runs(
    known: Vocabulary, tokens: Tokens, firsts: Integers, hashes: Hashes, length: int, weight: int
) -> Vocabulary:
    """Adds the runs of `length` words that start at `firsts`, each `weight` times."""
    # With its index in the lower bits, each key needs no argsort, which is many times slower.
    indices = np.arange(min(len(firsts), MAX_COUNT), dtype=np.uint64)
    entries = np.sort(hashes[: len(indices)] << COUNT_BITS | indices)
    keys = entries >> COUNT_BITS
    is_edge = np.ones(len(keys) + 1, np.bool_)
    is_edge[1:-1] = keys[1:] != keys[:-1]
    edges = np.flatnonzero(is_edge)
    edges, counts = edges[:-1], np.diff(edges)
    if length > 1 and weight > 1:  # Most sampled runs occur nowhere else, and would crowd out the words.
        again = np.flatnonzero(counts > 1)
        edges, counts = edges[again], counts[again]

    def spell(new: Integers) -> list[bytes]:
        examples, data = firsts[(entries[edges[new]] & MAX_COUNT).view(np.int64)], tokens.data
        starts, stops = tokens.starts[examples], tokens.stops[examples + length - 1]
        names = [data[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
        if length > 1:
            names = _with_single_spaces(names)
        for at in np.flatnonzero(stops - starts > MAX_NAME_BYTES).tolist():
            names[at] = as_name(names[at])
        return names

    return known.adding(keys[edges], counts * weight, spell)


def _with_single_spaces(runs: list[bytes]) -> list[bytes]:
    text = b"\n".join(runs)
    while b"\0\0" in text:
        text = text.replace(b"\0\0", b"\0")
    return text.replace(b"\0", b" ").splitlines()
