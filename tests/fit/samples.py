"""Small made-up tables. Their numbers are exact in float32, as a table stores them."""

import numpy as np


def _single(x):
    return x.astype(np.float32).astype(np.float64)


def features(rows=120, width=11, *, density=1.0, seed=0):
    random = np.random.default_rng(seed)
    return _single(random.normal(size=(rows, width)) * (random.random((rows, width)) < density))


def labels(x, kind, *, seed=1):
    """Noisy, and decided by the first three columns: "number", "amount", "share", "two" (±1) or "three"."""
    random = np.random.default_rng(seed)
    z = x[:, :3] @ [1.0, -2.0, 0.5] + 0.7 + 0.5 * random.normal(size=len(x))
    if kind == "three":
        return (x[:, :3] + [0.6, 0, 0] + 0.4 * random.normal(size=(len(x), 3))).argmax(axis=1)
    if kind == "amount":
        return np.exp(z / 4)
    if kind == "share":
        return (0.5 + z / 8).clip(0, 1)
    return z if kind == "number" else np.where(z > 0, 1, -1)


def blobs(centres, each=60, *, spread=0.3, seed=0):
    """Rows round each centre, in a random order."""
    random = np.random.default_rng(seed)
    x = np.repeat(np.array(centres, float), each, axis=0)
    return _single(random.permutation(x + spread * random.normal(size=x.shape)))


def with_ones(x):
    return np.c_[x, np.ones(len(x))]
