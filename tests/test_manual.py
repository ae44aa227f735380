"""The manual's commands run as written, and its links lead somewhere."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.model.databases import in_sqlite

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_commands(page, folder):
    """Those in `sh` blocks. Installing is left to blocks of another kind."""
    script = "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("BIGS_STORE", None)
    done = subprocess.run(
        ["bash", "-ec", script], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_readme(tmp_path):
    for name in ("datasets", "jobs"):
        shutil.copytree(ROOT / name, tmp_path / name)
    printed = run_commands(ROOT / "README.md", tmp_path)
    flats, prices = (pd.read_csv(tmp_path / name) for name in ("datasets/flats.csv", "prices.csv"))
    assert prices.id.equals(flats.id) and np.std(np.log(prices.prediction / flats.price)) < 0.07
    assert re.search(r"^(floor\*lift|lift\*floor) ", printed, re.MULTILINE)
    assert (tmp_path / "flats.html").exists() and "SELECT" in (tmp_path / "flats.sql").read_text()
    assert "Job 1: sgd-logit-iris.job" in printed


def test_the_tutorial(tmp_path):
    printed = run_commands(ROOT / "docs/tutorial.md", tmp_path)
    assert re.search(r"^id,prediction\nA-17,[5-8]\d{5}\..*\nA-18,1\d{5}\.", printed, re.MULTILINE)
    assert "Job 2: sweep.job" in printed
    assert (tmp_path / "tutorial/report.html").exists()


def test_the_claims_page_finds_the_rates_that_made_its_data(tmp_path):
    printed = run_commands(ROOT / "docs/claims.md", tmp_path)
    folder = tmp_path / "pricing"
    np.testing.assert_allclose(pd.read_csv(folder / "prices.csv").premium, [270, 1592], rtol=0.15)
    assert printed.count("rate ratio") == 1

    effects = pd.read_csv(folder / "rates.csv", index_col="level").effect
    by_hand = effects.iloc[0] * effects[["young", "city", "van"]].prod()
    assert by_hand == pytest.approx(pd.read_csv(folder / "frequency.csv").prediction[1], rel=1e-5)

    drivers = pd.DataFrame({"driver": ["adult", "senior", "young"], "area": "town", "vehicle": "car"})
    (view,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/claims.md").read_text(), re.DOTALL)
    frequency, severity = (
        in_sqlite((folder / f"{name}.sql").read_text(), drivers, "policies", settings=view).prediction
        for name in ("frequency", "severity")
    )
    np.testing.assert_allclose(frequency / frequency[0], [1, 0.8, 1.5], rtol=1e-5)
    assert severity[0] == pytest.approx(1800, rel=0.15)
    (ratio,) = re.findall(r"^young +1,006 +251 +\S+ +(\S+)", printed, re.MULTILINE)
    assert float(ratio) == pytest.approx(1.2, abs=0.04)


def test_the_forecast_is_near_the_sales_that_would_be_made(tmp_path):
    printed = run_commands(ROOT / "docs/forecasting.md", tmp_path)
    assert "After 2024-12-30" in printed and "The rise goes on" in printed
    expected_sales = runpy.run_path(str(ROOT / "datasets/make_stores.py"))["expected_sales"]
    plan = pd.read_csv(ROOT / "datasets/stores-plan.csv", parse_dates=["date"])
    expected = [expected_sales(day.date(), *others) for day, *others in plan.itertuples(index=False)]
    np.testing.assert_allclose(pd.read_csv(tmp_path / "shop/forecast.csv").prediction, expected, rtol=0.06)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
