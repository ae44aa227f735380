"""Each job gives its recorded model: to the bit on the toolchain that recorded it, and nearly on any other."""

import json

import pytest

from tests.release.recorded_jobs import JOBS, RECORDED, outcome, toolchain


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gives_its_recorded_model(name):
    recorded, found = json.loads((RECORDED / f"{name}.json").read_text()), outcome(name)
    if recorded.pop("toolchain") == toolchain():
        assert found == recorded
    assert found["shape"] == recorded["shape"]
    assert found["last cost"] == pytest.approx(recorded["last cost"], rel=5e-3)
    assert found["scores"] == pytest.approx(recorded["scores"], rel=0.03)
    if name.startswith("textbook"):  # the others decide when to stop, which rounding can tip
        assert found["places"] == recorded["places"]
        assert found["weights"] == pytest.approx(recorded["weights"], rel=1e-3, abs=1e-5)
