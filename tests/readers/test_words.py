import re
import string

import numpy as np
import polars as pl
import xxhash

from bigs.readers.words import word_features


def test_words_of_every_length_have_their_xxh3_hash():
    random, letters = np.random.default_rng(0), list(string.ascii_letters + "09_")
    words = ["".join(random.choice(letters, length)) for length in range(1, 40) for _ in range(30)]
    cells = ["", ", ".join(words), "?", "Élan—naïve x", "a\0b\n", "z"]
    expected = [
        (row, xxhash.xxh3_64_intdigest(word.encode()) % 2**18)
        for row, cell in enumerate(cells)
        for word in re.findall(r"\w+", cell.lower())
    ]
    assert list(zip(*word_features(pl.Series(cells)), strict=True)) == expected
