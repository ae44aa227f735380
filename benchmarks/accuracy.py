"""The held-out quality of the default model, beside boosted trees, tuned peers and the plain model."""

from dataclasses import dataclass, field
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mean_poisson_deviance, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bigs
from benchmarks.harness import Row

UNNAMED = {"header": None}
PENALTIES = [10.0**power for power in range(-7, 2)]


@dataclass(frozen=True)
class Table:
    file: str
    label: str | int
    form: dict = field(default_factory=dict)
    ignore: tuple = ()
    is_number: bool = False

    def split(self, data):
        frame = pd.read_csv(data / self.file, **self.form).drop(columns=list(self.ignore))
        y = frame.pop(self.label).to_numpy()
        return Split.of(frame.rename(columns=str), y, self.is_number)


@dataclass(frozen=True)
class Split:
    """A random fifth of the rows is held out."""

    x: pd.DataFrame
    y: np.ndarray
    is_test: np.ndarray
    is_number: bool

    @staticmethod
    def of(x, y, is_number):
        y = y if is_number else np.unique(y, return_inverse=True)[1]
        return Split(x, y, np.random.default_rng(0).random(len(y)) < 0.2, is_number)

    @property
    def training(self):
        return self.x[~self.is_test], self.y[~self.is_test]

    @property
    def test(self):
        return self.x[self.is_test], self.y[self.is_test]

    @property
    def for_trees(self):
        texts = [name for name in self.x if not pd.api.types.is_numeric_dtype(self.x[name])]
        return Split(self.x.astype(dict.fromkeys(texts, "category")), self.y, self.is_test, self.is_number)

    def train(self, auto=False, **keys):
        kind = "number" if self.is_number else "class"
        # The test rows are from the same period as the others.
        keys = {"validation": "none", "time": "none", "labelType": kind, **keys}
        return bigs.train(*self.training, auto=auto, keys=keys)

    def error(self, model):
        x, y = self.test
        if self.is_number:
            return root_mean_squared_error(y, model.predict(x))
        return log_loss(y, model.predict_proba(x), labels=np.unique(self.y))


TABLES = {
    "adult": Table("adult.data", 14, UNNAMED | {"skipinitialspace": True}),
    "bank": Table("bank.csv", "y", {"sep": ";"}),
    "spambase": Table("spambase.data", 57, UNNAMED),
    "credit": Table("credit_default.csv.gz", "default_payment_next_month", ignore=("ID",)),
    "bike": Table("hour.csv", "cnt", ignore=("instant", "dteday", "casual", "registered"), is_number=True),
    "california": Table("california_housing.csv.gz", "median_house_value", is_number=True),
    "kc_house": Table("kc_house_data.csv.gz", "price", ignore=("id", "date"), is_number=True),
    "wine": Table("winequality-red.csv", "quality", {"sep": ";"}, is_number=True),
}
OTHERS = {
    "iris": Table("iris.data", 4, UNNAMED),
    "titanic": Table("titanic-train.csv", "Survived"),
    "letter": Table("letter-recognition.data", 0, UNNAMED),
    "skin": Table("Skin_NonSkin.txt", 3, UNNAMED | {"sep": "\t"}),
    "sms": Table("SMSSpamCollection", 0, UNNAMED | {"sep": "\t", "quoting": 3}),
    "covtype": Table("covtype.csv.gz", "Cover_Type"),
}


def trees_error(split):
    split, trees = (
        split.for_trees,
        HistGradientBoostingRegressor if split.is_number else HistGradientBoostingClassifier,
    )
    return split.error(trees(random_state=0).fit(*split.training))


def against_trees(data, folder):
    ratios = []
    for name, table in TABLES.items():
        split = table.split(data)
        ours, plain, trees = (
            split.error(split.train(auto=True)),
            split.error(split.train()),
            trees_error(split),
        )
        ratios.append(ours / trees)
        detail = f"{ours:.5g} against {trees:.5g}: {ours / trees:.3f}×, and plain train {plain / trees:.2f}×"
        yield Row(f"{name}, error over boosted trees'", ratios[-1], at_most=1.1, detail=detail)
    yield Row("their geometric mean", np.exp(np.mean(np.log(ratios))), at_most=1)


def over_plain(name, split, detail=""):
    """The plain model has the penalty that is best on the held-out rows themselves."""
    ours = split.error(split.train(auto=True))
    plain = min(split.error(split.train(regularization=penalty)) for penalty in PENALTIES)
    detail = f"{ours:.5g} against {plain:.5g}: {ours / plain:.3f}×{detail}"
    return Row(f"{name}, error over the best plain model's", ours / plain, at_most=1.02, detail=detail)


def against_plain(name, data, folder):
    split = (TABLES | OTHERS)[name].split(data)
    has_trees = name in OTHERS and name not in ("sms", "titanic")
    yield over_plain(name, split, f"; trees {trees_error(split):.5g}" if has_trees else "")


def made_up(data, folder):
    """Straight lines, and noise. There are many held-out rows, so that chance plays little part."""
    random = np.random.default_rng(0)
    for rows, columns in (300, 8), (3_000, 10), (3_000, 60), (30_000, 20):
        x = pd.DataFrame(random.normal(size=(rows + 20_000, columns))).add_prefix("x")
        z, is_test = x.to_numpy() @ random.normal(size=columns) * 2 / columns**0.5, np.arange(len(x)) >= rows
        for kind, signal in ("linear", z), ("noise", 0 * z):
            labels = signal + random.normal(size=len(z)), 1 * (signal + random.logistic(size=len(z)) > 0)
            for y, is_number in zip(labels, (True, False), strict=True):
                name = f"{kind}, {'a number' if is_number else 'two classes'}, {rows:,} × {columns}"
                yield over_plain(name, Split(x, y, is_test, is_number))


def text(name, target, data, folder):
    model = bigs.train(data / f"{name}_train.csv.gz", label="label", auto=True, keys={"validation": "none"})
    (stage,) = model.evaluate(data / f"{name}_test.csv.gz")["stages"]
    yield Row(
        f"{name}, test accuracy", 100 * stage["settings"][0]["metrics"]["accuracy"]["mean"], target, unit="%"
    )


def codes(data, folder):
    split = Table("amazon_access.csv.gz", "ACTION").split(data)
    one_hot = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression(max_iter=1_000))
    tuned = GridSearchCV(one_hot, {"logisticregression__C": [0.3, 0.5, 1, 2, 3, 5]}, scoring="roc_auc")
    x, y = split.test
    ours, theirs = (
        roc_auc_score(y, model.predict_proba(x)[:, 1])
        for model in (split.train(auto=True), tuned.fit(*split.training))
    )
    detail = f"{ours:.4f} against {theirs:.4f}"
    yield Row("amazon_access, AUC over tuned one-hot logistic regression's", ours / theirs, 1, detail=detail)


def motor(data, folder):
    split = Table("freMTPL2freq.csv.gz", "ClaimNb", ignore=("IDpol",), is_number=True).split(data)
    keys = {"costFunction": "PoissonCostFunction", "exposure": "Exposure"}
    (x, y), (test, truth) = split.for_trees.training, split.for_trees.test
    years = x.pop("Exposure")
    trees = lightgbm.LGBMRegressor(objective="poisson", verbose=-1).fit(x, y / years, sample_weight=years)
    predictions = [split.train(auto, **keys).predict(split.test[0]) for auto in (False, True)]
    predictions.append(trees.predict(test[x.columns]) * test.Exposure)
    plain, ours, theirs = (100 * mean_poisson_deviance(truth, own) for own in predictions)
    detail = f"deviance × 100: plain {plain:.3f}, --auto {ours:.3f}, LightGBM {theirs:.3f}"
    share = 100 * (plain - ours) / (plain - theirs)
    yield Row("motor, of the way from the plain model to LightGBM", share, 75, detail=detail, unit="%")


PARTS = {"trees": against_trees, "made-up": made_up, "amazon": codes, "motor": motor}
PARTS |= {"imdb": partial(text, "imdb", 90.5), "20news": partial(text, "20news", 85.5)}
PARTS |= {name: partial(against_plain, name) for name in TABLES | OTHERS}


def rows(folder, data):
    for part in PARTS.values():
        yield from part(data, folder)
