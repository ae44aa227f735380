"""Public data sets as they are distributed, read by bigs and, for the reference models, by pandas."""

import csv
from dataclasses import dataclass, field

import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


@dataclass(frozen=True)
class RealSet:
    file: str
    label: int | str = -1
    """Its name, or its place from 0."""
    form: dict = field(default_factory=lambda: {"header": None})
    """For `pandas.read_csv`. Empty for LIBSVM."""
    ignore: tuple = ()
    categorical: tuple = ()
    is_text: bool = False
    metric: str = "accuracy"

    def parser_keys(self):
        keys = {"ignore": list(self.ignore), "categorical": list(self.categorical)}
        keys |= {"label": self.label + 1 if isinstance(self.label, int) else self.label}
        keys |= {"quote": self.is_text and "none", "labelType": self.metric == "r2" and "number"}
        return {key: value for key, value in keys.items() if value}

    def read(self, folder):
        if not self.form:
            return load_svmlight_file(folder / self.file)
        frame = pd.read_csv(folder / self.file, **self.form).drop(columns=list(self.ignore))
        label = frame.pop(frame.columns[self.label] if isinstance(self.label, int) else self.label)
        return frame.rename(columns=str), label.to_numpy()

    def reference(self, x, gamma):
        """Numbers standardised, missing ones set to the mean, text one-hot; then logistic or ridge regression."""
        strength = gamma * x.shape[0]
        model = Ridge(strength) if self.metric == "r2" else LogisticRegression(C=1 / strength, max_iter=2_000)
        if not self.form:
            return model
        numbers = [name for name in x.select_dtypes("number") if name not in self.categorical]
        others = [name for name in x if name not in numbers]
        steps = [
            ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
            ("words", CountVectorizer(), others[0])
            if self.is_text
            else ("categories", OneHotEncoder(handle_unknown="ignore"), others),
        ]
        return make_pipeline(ColumnTransformer(steps), model)


_BIKES = {"ignore": ("instant", "dteday", "casual", "registered"), "metric": "r2"}
SETS = {
    "iris": RealSet("iris.data"),
    "a9a": RealSet("a9a", form={}),
    "adult": RealSet("adult.data"),
    "spambase": RealSet("spambase.data"),
    "letter": RealSet("letter-recognition.data", 0),
    "skin": RealSet("Skin_NonSkin.txt", form={"header": None, "sep": "\t"}),
    "sms": RealSet(
        "SMSSpamCollection", 0, {"header": None, "sep": "\t", "quoting": csv.QUOTE_NONE}, is_text=True
    ),
    "titanic": RealSet(
        "titanic-train.csv", "Survived", {"sep": ","}, ("PassengerId", "Name", "Ticket", "Cabin")
    ),
    "bank": RealSet("bank.csv", "y", {"sep": ";"}, metric="auc"),
    "wine": RealSet("winequality-red.csv", "quality", {"sep": ";"}, metric="r2"),
    "bikes": RealSet("hour.csv", "cnt", {"sep": ","}, **_BIKES),
    "bikes-by-category": RealSet(
        "hour.csv",
        "cnt",
        {"sep": ","},
        categorical=("season", "mnth", "hr", "weekday", "weathersit"),
        **_BIKES,
    ),
}
