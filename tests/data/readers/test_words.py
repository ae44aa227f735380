import re
import string
from collections import Counter

import numpy as np
import polars as pl
import pytest
import xxhash
from scipy.sparse import csr_array

from bigs.data.readers.words import tokenize, word_features
from bigs.errors import BigsError


def test_words_of_every_length_have_their_xxh3_hash():
    random, letters = np.random.default_rng(0), list(string.ascii_letters + "09_")
    words = ["".join(random.choice(letters, length)) for length in range(1, 40) for _ in range(30)]
    cells = ["", ", ".join(words), "?", "Élan—naïve x", "a\0b\n", "z"]
    expected = [
        (row, xxhash.xxh3_64_intdigest(word.encode()) % 2**18)
        for row, cell in enumerate(cells)
        for word in re.findall(r"\w+", cell.lower())
    ]
    assert list(zip(*word_features(tokenize(pl.Series(cells))), strict=True)) == expected


@pytest.mark.parametrize("ngrams", [2, 3])
def test_runs_of_words_are_counted_within_each_row(read, match, ngrams):
    texts = ["to be or not to be", "be to", "or", "", "Not to BE, or not"]
    content = "x\ty\n" + "".join(f"{text}\t0\n" for text in texts)
    result = read(content, text="x", ngrams=ngrams)
    runs = [
        Counter(tuple(words[at : at + n]) for n in range(1, ngrams + 1) for at in range(len(words) - n + 1))
        for words in (text.lower().replace(",", "").split() for text in texts)
    ]
    for rows in (result.rows, match(content, result.schema, separator="tab").rows):
        counts = csr_array((rows.values, rows.indices, rows.starts))
        # The products of the rows do not depend on which feature each run has.
        assert (counts @ counts.T).toarray().tolist() == [
            [sum(a[run] * b[run] for run in a) for b in runs] for a in runs
        ]
    with pytest.raises(BigsError, match=f"first read with ngrams: {ngrams}"):
        match(content, result.schema, ngrams=1)
