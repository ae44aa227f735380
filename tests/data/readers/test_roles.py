import numpy as np
import pytest

import bigs
from bigs.errors import BigsError

HEADER = "x,y,w,years,who\n"
ROWS = "".join(f"{n % 7},{n % 3 + 0.5},{n % 4},{1 + n % 2},p{n % 10}\n" for n in range(40))
ROLES = {"weight": "W", "exposure": "4", "group": "who", "costFunction": "PoissonCostFunction"}


@pytest.fixture(scope="module")
def model(as_source):
    return bigs.train(as_source(HEADER + ROWS), keys=ROLES, auto=False)


def test_a_role_is_no_feature_and_not_the_default_label(model):
    assert model.features == ["x"]
    assert model._trained.schema.label.name == "y"


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("1,1,-1,1,p", 'column "w": the weight "-1.0" must be 0 or more'),
        ("1,1,,1,p", 'column "w": the weight is missing'),
        ("1,1,inf,1,p", 'column "w": the weight "inf" must be'),
        ("1,1,1,0,p", 'column "years": the exposure "0.0" must be above 0'),
        ("1,1,1,long,p", 'column "years": the exposure "long" is not a number'),
        ("1,1,1,1,", 'column "who": the group is missing'),
    ],
)
def test_a_bad_cell_is_refused_with_its_line(as_source, row, said):
    with pytest.raises(BigsError, match=f"line 42, {said}"):
        bigs.train(as_source(f"{HEADER}{ROWS}{row}\n"), keys=ROLES, auto=False)


@pytest.mark.parametrize(
    ("content", "keys"),
    [("years,x\n1,2\n3,2\n", {}), ("2,1\n2,3\n", {}), ("x,months\n2,1\n2,3\n,\n", {"exposure": "months"})],
)
def test_predicting_needs_the_exposure_and_no_other_role(model, as_source, content, keys):
    slope, bias = model.parameters
    np.testing.assert_allclose(
        model.predict(as_source(content), keys=keys), np.exp(2 * slope + bias) * np.array([1, 3]), rtol=1e-6
    )


@pytest.mark.parametrize(("content", "keys"), [("x\n2\n", {}), ("x,years\n2,\n", {"exposure": "none"})])
def test_without_the_exposure_a_prediction_is_for_one_unit(model, as_source, caplog, content, keys):
    slope, bias = model.parameters
    assert model.predict(as_source(content), keys=keys) == pytest.approx([np.exp(2 * slope + bias)], 1e-6)
    assert ("for one unit of it" in caplog.text) == (not keys)


def test_an_exposure_cannot_be_misspelled_or_left_out_of_a_score(model, as_source):
    with pytest.raises(BigsError, match='Did you mean "year"'):
        model.predict(as_source("x,year\n2,3\n"))
    with pytest.raises(BigsError, match='lacks the column "years"'):
        model.evaluate(as_source("x,y\n1,2\n2,1\n"))


def test_evaluating_without_the_weights_is_said(model, as_source, caplog):
    model.evaluate(as_source("x,y,years\n1,2,1\n2,1,1\n"))
    assert "each of its rows counts once" in caplog.text


def test_an_append_keeps_the_roles(tmp_path, as_source):
    with bigs.Store(tmp_path / "bigs.db") as store:
        store.import_file(as_source(HEADER + ROWS), "t", keys={"weight": "w", "label": "y"})
        with pytest.raises(BigsError, match='lacks the column "w", which is the table'):
            store.import_file(as_source("x,y,years,who\n1,1,1,p\n"), "t", append=True)
        with pytest.raises(BigsError, match="The table has no offset"):
            store.import_file(as_source(HEADER + ROWS), "t", keys={"offset": "years"}, append=True)


def test_the_label_can_have_no_role(as_source):
    with pytest.raises(BigsError, match='weight names "y", which is the label'):
        bigs.train(as_source(HEADER + ROWS), label="y", keys={"weight": "y"}, auto=False)


def test_a_count_of_rows_must_be_whole(read):
    content = "x,y,n\n1,2,3\n2,3,4.0\n3,4,2.5\n"
    with pytest.raises(
        BigsError, match=r'line 4, column "n": the weight "2.5" is no whole number.*importance'
    ):
        read(content, weight="n", weightType="counts")
    assert read(content, weight="n", weightType="importance").schema.weight_type == "importance"
