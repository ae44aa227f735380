"""Finding the words of a text column and hashing them, on the text's bytes."""

import string
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import xxhash

from bigs.data.schema import hashed_width
from bigs.kernels.layout import Integers

Hashes = Any
"""An array of uint64, which NumPy's type stubs take for signed after a shift."""

# Chinese and Japanese put no spaces between words, so each of their characters counts as one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}"
_WORD = rf"[{_UNSPACED}]|[\w--{_UNSPACED}]+"
_ASCII_WORD = (string.ascii_letters + string.digits + "_").encode()
# Puts ASCII in lower case, and a space for whatever lies between words.
_FOLDING = bytes(byte if byte in _ASCII_WORD or byte > 127 else ord(" ") for byte in range(256)).lower()
_WORDS_AT_ONCE = 2**16  # As Python objects, words take many times their bytes.


class Tokens(NamedTuple):
    """The words of some cells, in order."""

    data: bytes
    """The cells in lower case, with spaces between the words."""
    starts: Integers
    stops: Integers
    hashes: Hashes
    """They equal `stable_hashes`."""
    rows: Integers


def tokenize(text: pl.Series) -> Tokens:
    text = _with_plain_spaces(text)
    # With a space at each end, every word has two edges.
    data = b"".join([b" ", text.str.join(" ").cast(pl.Binary).item(), b" "]).translate(_FOLDING)
    in_word = np.frombuffer(data, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, stops = edges[::2], edges[1::2]
    row_ends = np.cumsum(text.str.len_bytes().to_numpy().astype(np.int64) + 1)
    hashes = np.empty(len(starts), np.uint64)
    for first in range(0, len(starts), _WORDS_AT_ONCE):
        part = slice(first, first + _WORDS_AT_ONCE)
        words = data[starts[first] : stops[part][-1]].split()
        hashes[part] = np.fromiter(map(xxhash.xxh3_64_intdigest, words), np.uint64, len(words))
    words_by_row = np.diff(np.searchsorted(starts, row_ends), prepend=0)
    return Tokens(data, starts, stops, hashes, np.repeat(np.arange(len(text)), words_by_row))


def word_features(tokens: Tokens, ngrams: int = 1) -> tuple[Integers, Integers]:
    """For each word, and each run of up to `ngrams` words, its row and its feature."""
    firsts, hashes = map(np.concatenate, zip(*word_runs(tokens, ngrams), strict=True))
    return tokens.rows[firsts], (hashes & np.uint64(hashed_width(ngrams) - 1)).view(np.int64)


def word_runs(tokens: Tokens, ngrams: int) -> Iterator[tuple[Integers, Hashes]]:
    """For each length from 1 to `ngrams`, the runs of words within a row: their first words, and their hashes."""
    rows, hashes = tokens.rows, tokens.hashes
    yield np.arange(len(hashes)), hashes
    for more in range(1, ngrams):
        # Models depend on this mixing, so it can never change.
        mixed = hashes[:-1] * 0x9E3779B97F4A7C15 + tokens.hashes[more:]
        hashes = mixed ^ mixed >> 32
        firsts = np.flatnonzero(rows[more:] == rows[:-more])
        yield firsts, hashes[firsts]


def _with_plain_spaces(text: pl.Series) -> pl.Series:
    """A cell that is not ASCII becomes its words alone, so that every byte past 127 is part of a word."""
    rows = (text.str.len_bytes() != text.str.len_chars()).arg_true()
    words = text.gather(rows).str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    return text.clone().scatter(rows, words.list.join(" "))
