"""`group: auto` takes an identifier that fixes the label, and leaves every other column alone."""

import numpy as np
import polars as pl
import pytest

import bigs
from bigs.data.readers import sources

RNG = np.random.default_rng(0)
PEOPLE, ROWS = 200, 800
WHO = RNG.permutation(np.arange(ROWS) % PEOPLE)
X, OWN = RNG.normal(size=ROWS).round(3), RNG.normal(size=PEOPLE).round(3)[WHO]
SICK = np.where(OWN > 0, "yes", "no")


def named(numbers):
    return np.array([f"p{number}@example.com" for number in numbers])


def csv(**columns):
    return pl.DataFrame(columns).write_csv()


GROUPED = {
    "text": csv(who=named(WHO), x=X, y=SICK),
    "a number as the label": csv(who=named(WHO), x=X, y=OWN),
    "numbered": csv(who=WHO, x=X, y=SICK),
    "numbered, with a number as the label": csv(who=WHO, x=X, y=OWN),
    "named, with the cases first": csv(patient=WHO * 977, x=X, y=WHO < 80),
    "few, but named": csv(subject=named(WHO % 25), x=X, y=WHO % 25 < 10),
    "one slip": csv(who=named(WHO), x=X, y=["other", *SICK[1:]]),
}
UNGROUPED = {
    "a panel": csv(store=named(WHO), x=X, y=OWN + X),
    "mostly one label": csv(who=named(WHO), x=X, y=OWN + X / 2 > 0),
    "few values": csv(state=named(WHO % 50), x=X, y=WHO % 50 < 20),
    "a measurement": csv(size=WHO, x=X, y=WHO > 65),
    "a measurement with a curve": csv(size=WHO, x=X, y=(WHO - 90) ** 2),
    "an amount": csv(income=(OWN * 1e4).astype(int), x=X, y=WHO % 2),
    "a time": csv(day=WHO, x=X, y=SICK),
    "copies": csv(who=named(WHO), x=OWN, y=SICK),
    "copies with row ids": csv(who=named(WHO), row=named(range(ROWS)), n=range(ROWS), x=OWN, y=SICK),
    "a class so rare that chance explains it": csv(who=named(WHO), x=X, y=WHO == 0),
    "the only feature": csv(who=named(WHO), y=SICK),
}


@pytest.mark.parametrize("case", GROUPED)
def test_an_identifier_that_fixes_the_label_is_the_group(read, case):
    result, name = read(GROUPED[case], group="auto"), GROUPED[case].partition(",")[0]
    assert (result.schema.roles.group, result.schema.inputs) == (name, ("x",))
    assert f'Each "{name}" has several rows and one label' in result.said
    assert result.bits == read(GROUPED[case], group=name).bits


@pytest.mark.parametrize("case", UNGROUPED)
def test_any_other_column_stays_a_feature(read, case):
    assert read(UNGROUPED[case], group="auto").schema == read(UNGROUPED[case]).schema


@pytest.mark.parametrize("keys", [{}, {"group": "none"}, {"group": "auto", "categorical": "who"}])
def test_a_key_keeps_it_a_feature(read, keys):
    assert read(GROUPED["text"], **keys).schema.inputs == ("who", "x")


def test_the_coarsest_identifier_is_the_group_and_no_other_is_kept(read):
    result = read(csv(who=named(WHO), home=named(WHO // 2), x=X, y=WHO // 2 % 3), group="auto")
    assert (result.schema.roles.group, result.schema.inputs) == ("home", ("x",))
    assert "fix the label too: who" in result.said


def test_a_row_without_one_is_a_group_of_its_own(read, monkeypatch):
    content = csv(who=np.where(WHO < 10, "", named(WHO)), x=X, y=SICK)
    whole = read(content, group="auto")
    assert len(np.unique(whole.rows.groups)) == PEOPLE - 10 + 40
    monkeypatch.setattr(sources, "CHUNK_BYTES", 4_000)
    assert read(content, group="auto").bits == whole.bits


def test_rows_past_the_sample_count(read):
    who = np.arange(24_000) % 12_000
    x, label = RNG.normal(size=len(who)), who % 3
    assert read(csv(who=named(who), x=x, y=label), group="auto").schema.roles.group == "who"
    assert read(csv(who=named(who), x=x, y=x > 0), group="auto").schema.roles.group is None


def test_the_model_neither_holds_nor_needs_it(as_source):
    model = bigs.train(as_source(GROUPED["text"]), auto=True)
    assert model.summary["stages"][0]["settings"][0]["metrics"]["auc"]["mean"] < 0.65
    assert "example.com" not in repr(model._trained)
    assert len(model.predict(as_source("x\n0.5\n"))) == 1
