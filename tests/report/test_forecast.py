import base64
import re

import numpy as np
import pandas as pd
import pytest

import bigs
from bigs.report.svg import ORANGE


@pytest.mark.parametrize("is_class", [False, True])
def test_a_rising_trend_is_drawn_on_past_the_last_row(is_class):
    random = np.random.default_rng(0)
    y = np.arange(600) / 200 + random.logistic(-2, 0.5, 600)
    frame = pd.DataFrame({"date": pd.date_range("2020-01-01", periods=600), "y": y > 0 if is_class else y})
    page = bigs.train(frame, label="y", keys={"time": "date"}).report()
    assert "up to 5 months ahead" in page
    assert 'alt="Error by distance"' in page
    (image,) = re.findall(r'base64,([^"]+)" alt="Actual and predicted over time"', page)
    paths = re.findall(rf'd="M([\d. ]+)" fill="none" stroke="{ORANGE}"', base64.b64decode(image).decode())
    past, future = (np.array(path.split(), float).reshape(-1, 2) for path in paths)
    assert (future[0] == past[-1]).all()
    assert future[-1, 0] > future[0, 0]
    assert future[-1, 1] < future[0, 1] < past[0, 1]  # An image's y points down.
