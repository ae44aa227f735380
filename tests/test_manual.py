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
    assert printed.count("rate ratio") == 3
    rates = pd.read_csv(tmp_path / "pricing/rates.csv", index_col=["driver", "area", "vehicle"])
    assert len(rates) == 18
    np.testing.assert_allclose(rates.loc["adult", "town", "car"], [0.15, 1800, 270], rtol=0.15)
    np.testing.assert_allclose(rates.premium, rates.frequency * rates.severity, rtol=0.15)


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
