"""A made-up table with known curves and a known pair, and a model's design matrix by plain NumPy."""

import numpy as np
import pandas as pd
from scipy.special import expit

import bigs
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Calendar, Date, Number

COLOURS = {"red": -1.0, "green": 0.0, "blue": 1.0}


def columns(rows=600, seed=0, missing=0.0):
    """In 256ths, which float32 holds exactly. `idle` has no effect."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.integers(-512, 513, (rows, 4)) / 256, columns=["wave", "u", "v", "idle"])
    x["colour"] = random.choice(list(COLOURS), rows)
    for name in ("wave", "u", "colour") if missing else ():
        x.loc[random.random(rows) < missing, name] = None
    return x


def truth(x):
    wave, product = np.sin(2.5 * x.wave).fillna(1.5), (x.u * x.v).fillna(0)
    return (wave + 0.7 * product + x.colour.map(COLOURS).fillna(0) / 2).to_numpy(float)


def labels(x, kind="number", seed=1):
    random, z = np.random.default_rng(seed), truth(x)
    if kind == "two":
        return np.where(random.random(len(z)) < expit(2 * z), 1, -1)
    if kind == "three":
        return np.argmax(np.outer(z, [-2, 0, 2]) + random.gumbel(size=(len(z), 3)), axis=1)
    if kind == "amount":
        return random.gamma(8, np.exp(z / 2) / 8)
    if kind == "share":
        return random.binomial(200, expit(2 * z)) / 200
    return z + random.normal(0, 0.3, len(z))


def auto(x, y=None, threads=1, **keys):
    return bigs.train(x, y, keys={"validation": "none"} | keys, auto=True, threads=threads)


def setting_of(model):
    (stage,) = model.summary["stages"] + model.summary["unscored"]
    return stage["settings"][stage["best"] - 1]


def terms_of(model):
    return setting_of(model)["terms"]


def design(model, x):
    """A column for each of the model's features, in the file's units, and last the bias."""
    parts = []
    for term in model._trained.features.terms:
        if isinstance(term, Grid):
            first, *others = (_hats(axis, x) for axis in term.axes)
            parts.append((first[:, :, None] * others[0][:, None]).reshape(len(x), -1) if others else first)
        else:
            parts.append(_numbers(term, x)[:, None] if isinstance(term, Number) else _indicators(term, x))
    return np.column_stack([*parts, np.ones(len(x))])


def _numbers(term, x):
    cells = x[term.column]
    return ((cells - pd.Timestamp(0)).dt.total_seconds() if isinstance(term, Date) else cells).to_numpy(float)


def _indicators(term, x):
    cells = x[term.column]
    if isinstance(term, Calendar):
        parts = {"month": cells.dt.month - 1, "weekday": cells.dt.day_of_week, "hour": cells.dt.hour}
        return parts[term.part].to_numpy(float)[:, None] == np.arange(term.width)
    return np.column_stack([cells.fillna("").isin([name]) for name in term.categories])


def _hats(axis, x):
    if axis.knots:
        values = _numbers(axis.source, x) - axis.source.origin
        hats = np.column_stack([np.interp(values, axis.knots, unit) for unit in np.eye(len(axis.knots))])
    else:
        hats = _indicators(axis.source, x)[:, list(axis.levels)]
    hats = np.nan_to_num(hats.astype(float))
    return np.column_stack([hats, ~hats.any(axis=1)])
