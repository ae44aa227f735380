"""Finding the words of a text column and hashing them, on the text's bytes.

Words of up to 16 bytes, which are nearly all, are hashed together in NumPy by XXH3's three rules for short
inputs (https://github.com/Cyan4973/xxHash/blob/dev/doc/xxhash_spec.md). They equal `stable_hashes`.
"""

import string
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
# Puts ASCII in lower case, and 0 for whatever lies between words.
_FOLDING = bytes(byte if byte in _ASCII_WORD or byte > 127 else 0 for byte in range(256)).lower()
_WORDS_AT_ONCE = 2**16  # Their temporary arrays stay in the CPU's cache.


class Tokens(NamedTuple):
    """The words of some cells, in order."""

    data: bytes
    """The cells in lower case, with zeros between the words."""
    starts: Integers
    stops: Integers
    hashes: Hashes
    row_ends: Integers
    """For each row, how many words there are up to its end."""


def tokenize(text: pl.Series) -> Tokens:
    text = _with_plain_spaces(text)
    # The padding lets 8 bytes be read from any word.
    data = b"".join([b" ", text.str.join(" ").cast(pl.Binary).item(), bytes(8)]).translate(_FOLDING)
    in_word = np.frombuffer(data, np.uint8) != 0
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, stops = edges[::2], edges[1::2]
    row_ends = np.cumsum(text.str.len_bytes().to_numpy().astype(np.int64) + 1)
    hashes = np.empty(len(starts), np.uint64)
    for first in range(0, len(starts), _WORDS_AT_ONCE):
        part = slice(first, first + _WORDS_AT_ONCE)
        hashes[part] = _hashes(data, starts[part], stops[part])
    return Tokens(data, starts, stops, hashes, np.searchsorted(starts, row_ends))


def word_features(tokens: Tokens, ngrams: int = 1) -> tuple[Integers, Integers]:
    """For each word, and each run of up to `ngrams` words, its row and its feature."""
    rows = np.repeat(np.arange(len(tokens.row_ends)), np.diff(tokens.row_ends, prepend=0))
    hashes = tokens.hashes
    all_rows, all_hashes, runs = [rows], [hashes], hashes
    for more in range(1, ngrams):
        runs, is_in_one_row = run_hashes(runs[:-1], hashes[more:]), rows[more:] == rows[:-more]
        all_rows.append(rows[more:][is_in_one_row])
        all_hashes.append(runs[is_in_one_row])
    if ngrams > 1:
        rows, hashes = np.concatenate(all_rows), np.concatenate(all_hashes)
    return rows, (hashes & np.uint64(hashed_width(ngrams) - 1)).view(np.int64)


def run_hashes(before: Hashes, last: Hashes) -> Hashes:
    """From the hashes of a run of words and of the word after it. Models depend on it, so it can never change."""
    mixed = before * 0x9E3779B97F4A7C15 + last
    return mixed ^ mixed >> 32


def _with_plain_spaces(text: pl.Series) -> pl.Series:
    """A cell that is not ASCII becomes its words alone, so that every byte past 127 is part of a word."""
    rows = (text.str.len_bytes() != text.str.len_chars()).arg_true()
    words = text.gather(rows).str.normalize("NFKC").str.to_lowercase().str.extract_all(_WORD)
    return text.clone().scatter(rows, words.list.join(" "))


def _hashes(data: bytes, starts: Integers, stops: Integers) -> Hashes:
    eight_bytes_at: Hashes = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    heads, lengths = eight_bytes_at[starts], (stops - starts).view(np.uint64)
    hashes = np.empty(len(starts), np.uint64)
    words = np.flatnonzero(lengths <= 3)
    hashes[words] = _of_1_to_3(heads[words], lengths[words])
    words = np.flatnonzero((lengths > 3) & (lengths <= 8))
    hashes[words] = _of_4_to_8(heads[words], lengths[words])
    words = np.flatnonzero((lengths > 8) & (lengths <= 16))
    hashes[words] = _of_9_to_16(heads[words], eight_bytes_at[stops[words] - 8], lengths[words])
    words = np.flatnonzero(lengths > 16)
    bounds = zip(starts[words].tolist(), stops[words].tolist(), strict=True)
    hashes[words] = np.fromiter((xxhash.xxh3_64_intdigest(data[a:b]) for a, b in bounds), np.uint64)
    return hashes


def _of_1_to_3(head: Hashes, length: Hashes) -> Hashes:
    first, middle, last = head & 0xFF, head >> (length >> 1 << 3) & 0xFF, head >> (length - 1 << 3) & 0xFF
    x = (last | length << 8 | first << 16 | middle << 24) ^ (0x396CFEB8 ^ 0xBE4BA423)
    x *= 0xC2B2AE3D27D4EB4F
    x = (x ^ x >> 29) * 0x165667B19E3779F9
    return x ^ x >> 32


def _of_4_to_8(head: Hashes, length: Hashes) -> Hashes:
    x = (head << 32 | head >> (length - 4 << 3) & 0xFFFFFFFF) ^ (0x1CAD21F72C81017C ^ 0xDB979083E96DD4DE)
    x = (x ^ (x << 49 | x >> 15) ^ (x << 24 | x >> 40)) * 0x9FB21C651E98DF25
    x = (x ^ (x >> 35) + length) * 0x9FB21C651E98DF25
    return x ^ x >> 28


def _of_9_to_16(head: Hashes, tail: Hashes, length: Hashes) -> Hashes:
    low = head ^ (0x1F67B3B7A4A44072 ^ 0x78E5C0CC4EE679CB)
    high = tail ^ (0x2172FFCC7DD05A82 ^ 0x8E2443F7744608B8)
    x = length + low.byteswap() + high + (low * high ^ _upper_product(low, high))
    x = (x ^ x >> 37) * 0x165667919E3779F9
    return x ^ x >> 32


def _upper_product(a: Hashes, b: Hashes) -> Hashes:
    """The upper 64 bits of the 128 of a × b."""
    a_low, a_high, b_low, b_high = a & 0xFFFFFFFF, a >> 32, b & 0xFFFFFFFF, b >> 32
    cross = a_high * b_low + (a_low * b_low >> 32)
    carry = a_low * b_high + (cross & 0xFFFFFFFF) >> 32
    return a_high * b_high + (cross >> 32) + carry
