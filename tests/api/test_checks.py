"""Segments and comparisons, against totals made with NumPy and against simulation."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.api.checks.comparison import paired
from bigs.api.checks.grouping import Bands, Levels
from bigs.api.checks.ratios import Sums, total_bounds
from bigs.api.scoring import Labelled
from bigs.data.roles import NO_ROLES
from bigs.errors import BigsError
from bigs.model.trained import Predictions


def claims(seed, rows=4000, north=1.0):
    rng = np.random.default_rng(seed)
    x, years, region = rng.normal(size=rows), rng.uniform(0.2, 1, rows), rng.choice(["n", "s", "<e>"], rows)
    counts = rng.poisson(years * np.exp(0.5 * x) * np.where(region == "n", north, 1))
    return pl.DataFrame({"x": x, "region": region, "years": years, "w": rng.uniform(1, 2, rows), "y": counts})


def trained(frame, **keys):
    keys |= {"exposure": "years", "weight": "w", "costFunction": "PoissonCostFunction", "validation": "none"}
    return bigs.train(frame, label="y", auto=False, keys=keys, threads=1)


@pytest.fixture(scope="module")
def model():
    return trained(claims(0, 20_000))


def test_totals_respect_weights_and_exposure_by_any_column(model):
    days = [date(2020, 1, 1) + timedelta(day) for day in range(4000)]
    frame = claims(1).with_columns(day=pl.Series(days))
    found = model.segments(frame, by=["region", "day", "x"])
    predicted, w, y = model.predict(frame), frame["w"].to_numpy(), frame["y"].to_numpy()
    for level, rows in {"n": frame["region"] == "n", "< 2021-01-01": frame["day"] < date(2021, 1, 1)}.items():
        [one], chosen = found.filter(level=level).to_dicts(), rows.to_numpy()
        assert [one["actual"], one["expected"]] == pytest.approx([w * y @ chosen, w * predicted @ chosen])
    assert found.filter(column="x")["rows"].sum() == 4000


def test_the_search_names_only_what_is_off(model):
    assert all(model.segments(claims(seed, 1000)).is_empty() for seed in range(1, 9))
    assert ("region", "n") in model.segments(claims(1, north=1.6)).select("column", "level").rows()


@pytest.mark.parametrize("case", ["class", "count", "amount"])
def test_intervals_cover(case):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        m, w = rng.uniform(0.005, 0.1, 3000), rng.uniform(0.5, 2, 3000)
        y = rng.random(3000) < m if case == "class" else rng.poisson(m)
        y = y * rng.lognormal(-0.5, 1, 3000) if case == "amount" else y
        variances = [(y - m) ** 2, m * (1 - m) if case == "class" else m, m * m, 1]
        terms = np.array([w**0, w, w * y, w * m, w * m, *(w * w * part for part in variances)])
        terms = np.vstack([terms, terms[5] ** 2])
        part, whole = Sums(*terms[:, :200].sum(axis=1)), Sums(*terms.sum(axis=1))
        low, high = total_bounds(part, whole, "class" if case == "class" else "amount", 0.05)
        covered.append(low <= part.expected <= high)
    assert 0.93 <= np.mean(covered) < 0.998


def test_bands_are_round_and_levels_capped_in_a_sorted_file():
    bands, levels = Bands(1), Levels(1)
    for part in np.split(np.arange(20_000) / 200, 4):
        bands.add(part, np.ones((1, len(part))))
        levels.add(pl.Series(part).cast(pl.String), np.ones((1, len(part))))
    assert [(name, sums[0]) for name, sums in bands.groups()[:2]] == [("< 10", 2000), ("10 to < 20", 2000)]
    assert (levels.groups()[-1][0], levels.groups()[-1][1][0]) == ("(other)", 19_950)


def test_a_comparison_is_paired(model, tmp_path):
    frame, other = claims(1), trained(claims(0).drop("x"))
    [mae] = model.compare(other, frame).filter(metric="mae").to_dicts()
    w, y = frame["w"].to_numpy(), frame["y"].to_numpy()
    gaps = np.abs(model.predict(frame) - y) - np.abs(other.predict(frame) - y)
    mean = np.average(gaps, weights=w)
    assert (mae["difference"], mae["better"]) == (pytest.approx(mean), "model")
    assert mae["upper"] - mean == pytest.approx(2 * np.linalg.norm(w * (gaps - mean)) / w.sum(), rel=0.4)
    model.evaluate(frame, by="region", against=other, report=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "Double lift" in page
    assert "&lt;e&gt;" in page


def test_refusals(model, tmp_path):
    frame = claims(1, 200)
    with pytest.raises(BigsError, match="same label"):
        model.compare(bigs.train(frame, label="region", auto=False, threads=1), frame)
    frame.write_csv(path := tmp_path / "claims.csv")
    with pytest.raises(BigsError, match="claims"):
        model.evaluate(path, report=path)
    assert pl.read_csv(path).height == 200


def test_batches_cut_at_different_places_are_paired():
    def batches(y, cuts):
        parts = np.split(y, cuts)
        return iter([Labelled(part, Predictions(part), NO_ROLES, None, pl.DataFrame()) for part in parts])

    y = np.arange(10.0)
    pairs = list(paired(batches(y, [3, 4]), batches(y, [7])))
    assert [theirs.predictions.values.tolist() for _, theirs in pairs] == [
        [0, 1, 2],
        [3],
        [4, 5, 6],
        [7, 8, 9],
    ]
    with pytest.raises(BigsError, match="different rows"):
        list(paired(batches(y, [3]), batches(y[:9], [7])))
