import os
import re
import shutil
import subprocess
from html import escape

import numpy as np
import pytest
from PIL import Image, ImageColor

from bigs.report.pages import page
from bigs.report.svg import PALETTE
from bigs.run.store.jobs import Activity
from tests.report.made_up import Parsed, model_of, report_of, setting_of

NAMES = ["<script>", '"><b onclick=x>', r"$\frac{$", "_名前 &lt;"]
CHROMIUM = shutil.which("chromium")


@pytest.fixture(scope="module")
def html():
    """A page with awkward text in every place where a user's text can be."""
    settings = [setting_of(at + 1, {NAMES[1]: name}, 0.9 - at / 10) for at, name in enumerate(NAMES)]
    settings.append({"setting": 5, "values": {NAMES[1]: "\x00\udc80"}, "metrics": {}, "error": NAMES[0]})
    settings[0] |= {
        "confusion": np.eye(4, dtype=int).tolist(),
        "roc": {name: [[0, 0.1 * at, 0.1 * at, 1], [0, 0, 1, 1]] for at, name in enumerate(NAMES)},
        "in_force": {NAMES[0]: NAMES[0]},
    }
    reports = [report_of(settings, NAMES, table=NAMES[0]), report_of(settings[:1], NAMES, stage=2)]
    models = {
        1: model_of(NAMES, np.eye(4, 5), NAMES),
        2: model_of(NAMES, np.eye(2, 4), form="centroids", prior=[1, 1]),
    }
    activities = [Activity(name, "task", 0, 0, 1) for name in NAMES]
    return page(1, "</title><script>", reports, models, activities)


def assert_names_are_text(found):
    assert "script" not in found.tags
    assert not found.attributes & {"onclick", "href"}
    assert ["True", *NAMES, "Precision", "Recall"] in found.rows
    assert ["Cluster", "Rows", "", *NAMES] in found.rows
    assert len(found.charts) == 3
    for texts in found.charts.values():
        assert set(NAMES) < set(texts)


def test_names_stay_text_in_tables_and_charts(html):
    assert_names_are_text(Parsed(html.encode().decode()))


def in_chromium(html, tmp_path):
    """The page once it has loaded, and a picture of it."""
    file, picture = tmp_path / "report.html", tmp_path / "report.png"
    file.write_text(html, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--window-size=1100,3000", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    flags += [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={picture}"]
    shown = subprocess.run([CHROMIUM, *flags, file.as_uri()], capture_output=True, check=True, timeout=120)
    return shown.stdout.decode(), picture


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_nothing_is_wider_than_a_phone(html, tmp_path):
    long = html.replace("<h1>", "<h1>" + "long_name" * 9).replace("<li>", "<li>" + "long_name" * 9, 1)
    measure = "document.title = this.contentDocument.documentElement.scrollWidth"
    frame = f'<iframe width="360" height="900" onload="{measure}" srcdoc="{escape(long)}"></iframe>'
    shown, _ = in_chromium(frame, tmp_path)
    assert 300 < int(re.search(r"<title>(\d+)</title>", shown)[1]) <= 360


@pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")
def test_chromium_shows_the_names_and_draws_the_charts(html, tmp_path):
    shown, picture = in_chromium(html, tmp_path)
    assert_names_are_text(Parsed(shown))
    # Only the third ROC curve has this colour.
    differences = np.asarray(Image.open(picture).convert("RGB"), int) - ImageColor.getrgb(PALETTE[2])
    assert (np.abs(differences).max(axis=2) <= 5).sum() > 100
