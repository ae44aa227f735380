"""A made-up table of insurance policies, and the same as a design matrix."""

import numpy as np
import pandas as pd

from tests.fit.fitting import fit, table

FEATURES = ["age", "power", "area"]
COEFFICIENTS = ["age", "power", "area=north", "area=west", "(bias)"]


def policies(rows=600, seed=0):
    """Its numbers are exact in float32. Most policies are in the south."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows) + 0.0,
            "power": random.integers(0, 64, rows) / 8,
            "area": random.choice(["north", "south", "west"], rows, p=[0.3, 0.5, 0.2]),
            "years": random.uniform(0.1, 2, rows),
            "shift": random.normal(0, 0.5, rows),
            "times": random.integers(1, 4, rows),
            "fleet": random.integers(0, 40, rows),
        }
    )
    z = design(frame) @ [-0.01, 0.1, 0.4, -0.3, 0.2] + random.normal(0, 0.3, 40)[frame.fleet]
    frame["claims"] = random.poisson(frame.years * np.exp(z))
    frame["size"] = random.gamma(2, 500 * np.exp(z))
    frame["cost"] = frame.claims * frame["size"]
    frame["score"] = 3 * z + frame["shift"] + random.normal(0, 1 + frame.power / 8)
    frame["lapsed"] = 1 * (random.logistic(size=rows) < z + frame["shift"])
    return frame


def design(frame):
    return np.c_[frame.age, frame.power, frame.area == "north", frame.area == "west", np.ones(len(frame))]


def claims_table(frame, label, partitions=2, features=FEATURES, **roles):
    columns = list(dict.fromkeys([*features, *roles.values(), label]))
    kind = "class" if label == "lapsed" else "number"
    return table(frame[columns], None, partitions, block_rows=170, label=label, labelType=kind, **roles)


def fitted(frame, label, loss, roles=None, **keys):
    return fit(claims_table(frame, label, **roles or {}), costFunction=f"{loss}CostFunction", **keys)
