"""`train` makes the best model, unless a flag, a key or the data asks for the plain one."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from bigs import train
from tests.fit.additive_tables import columns, labels

X = columns(120)[["u", "v", "wave"]]
Y = np.asarray(labels(columns(120)))
ONCE = {"validation": "none"}
TRAIN = "train rows.csv --set validation=none"
OWN_CLASS = """
from bigs.modules.learning.sgd.functions import SquaredCostFunction

class Cost(SquaredCostFunction):
    pass
"""


@pytest.fixture
def rows(bigs):
    X.assign(y=Y).to_csv("rows.csv", index=False)
    return bigs


def same(one, other):
    return Path(one).read_bytes() == Path(other).read_bytes()


def implied(result):
    return [line for line in result.stderr.splitlines() if "implies --no-auto" in line]


@pytest.mark.parametrize("keys", ["", "--set regularization=auto", "--set costFunction=HuberCostFunction"])
def test_the_default_is_auto_without_its_list_of_keys(rows, keys):
    default = rows(f"{TRAIN} {keys} -o default")
    rows(f"{TRAIN} {keys} --auto -o auto")
    plain = rows(f"{TRAIN} {keys} --no-auto -o plain")
    assert same("default", "auto") and not same("default", "plain")
    assert "--auto" not in default.stderr and not implied(default) and not implied(plain)


@pytest.mark.parametrize(
    ("key", "cause"),
    [
        ("proc=Sgd", "proc"),
        ("method=tuned", "method"),
        ("Sgd.stepSize=0.001", "stepSize"),
        ("schedule=invscaling", "schedule"),
        ("powerT=0.5", "powerT"),
        ("batchSize=8", "batchSize"),
        ("iterations=3", "iterations"),
        ("sampling=shuffle", "sampling"),
        ("average=true", "average"),
        ("instancesPerDataPartition=50", "instancesPerDataPartition"),
        ("l1Ratio=0.5", "l1Ratio"),
        ("standardErrors=robust", "standardErrors"),
        ("regularization=0.1", "regularization"),
        ("regularization=0.1:0.01 --set validation=Holdout", "regularization"),
        ("costFunction=own_default.Cost", "class Cost"),
        ("initialModel=first", "initialModel"),
    ],
)
def test_a_key_of_the_plain_model_implies_it(rows, key, cause):
    Path("own_default.py").write_text(OWN_CLASS)
    if cause == "initialModel":
        rows(f"{TRAIN} --no-auto -o first")
    (line,) = implied(rows(f"{TRAIN} --set {key} -o default"))
    rows(f"{TRAIN} --set {key} --no-auto -o plain")
    assert cause in line and same("default", "plain")


def test_libsvm_implies_the_plain_model(bigs):
    # Under --auto this label would be a count.
    counts = np.random.default_rng(0).poisson(0.8, len(X))
    Path("rows.svm").write_text("".join(f"{y} 1:{u}\n" for y, u in zip(counts, X.u, strict=True)))
    assert implied(bigs("train rows.svm -o default --set validation=none"))
    bigs("train rows.svm -o plain --set validation=none --no-auto")
    assert same("default", "plain")


@pytest.mark.parametrize(
    ("data", "keys", "auto"),
    [
        (X.to_numpy(), {}, False),
        (X.to_numpy().tolist(), {}, False),
        (sparse.csr_array(X.to_numpy()), {}, False),
        (X.to_numpy(), {"columns": ["a", "b", "c"]}, True),
        (X.to_dict("records"), {}, True),
        (X.to_dict("list"), {}, True),
    ],
)
def test_in_python_the_default_follows_whether_columns_are_named(data, keys, auto):
    default, expected = (train(data, Y, keys=ONCE | keys, auto=own) for own in (None, auto))
    np.testing.assert_array_equal(default.parameters, expected.parameters)


def test_a_file_without_a_header_gets_the_best_model(bigs):
    X.assign(y=Y).to_csv("rows.csv", index=False, header=False)
    assert "Curves: " in bigs(f"{TRAIN} -o m").stdout


@pytest.mark.parametrize("key", ["multiclass=ova", "LogRegressionCostFunction.regularization=auto"])
def test_a_key_of_the_usual_loss_selects_it_and_keeps_the_curves(bigs, key):
    X.assign(y=np.array(["a", "b", "c"])[np.digitize(Y, np.quantile(Y, [0.3, 0.7]))]).to_csv(
        "rows.csv", index=False
    )
    assert "Curves: " in bigs(f"{TRAIN} --set {key} -o m").stdout


@pytest.mark.parametrize("key", ["standardErrors=robust", "stepSize=0.1", "method=textbook"])
@pytest.mark.parametrize("loss", ["", "--set costFunction=SquaredCostFunction"])
def test_auto_written_out_refuses_a_key_by_name(rows, key, loss):
    assert key.partition("=")[0] in rows.error(f"{TRAIN} --auto {loss} --set {key} -o m")
    assert not Path("m").exists()


@pytest.mark.parametrize("keys", ["--auto --set l1Ratio=0.5", "--set fitBias=false"])
def test_a_key_that_rules_out_the_curves_is_named(rows, keys):
    key = keys.split()[-1].partition("=")[0]
    assert f"no curves or pairs, because of {key}." in rows(f"{TRAIN} {keys} -o m").stderr
