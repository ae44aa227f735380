"""The real tables of the speed benchmarks, and their features as a user of the peers would encode them."""

import unicodedata
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.feature_extraction.text import CountVectorizer

from bigs.data.schema import HASHED_WIDTH, stable_hashes


@dataclass
class Features:
    x: np.ndarray | scipy.sparse.csr_array | pd.DataFrame
    names: list
    """As bigs spells them."""
    shift: np.ndarray
    scale: np.ndarray
    """Of the numbers, which come first."""

    def weights_of(self, model):
        """A bigs model's weights on these features, with the bias last."""
        places = pd.Index(map(_by_slot(self.names), model.features)).get_indexer(self.names)
        assert places.min() >= 0, f"the model has no feature {self.names[places.argmin()]}"
        weights = model.parameters[[*places, -1]].reshape(len(places) + 1, -1)
        numbers = weights[: len(self.scale)]
        weights[-1] += self.shift @ numbers
        numbers *= self.scale[:, None]
        return weights


@dataclass(frozen=True)
class RealTable:
    file: str
    label: str
    ignore: tuple = ()
    categorical: tuple = ()
    text: str | None = None
    is_wide: bool = False
    """Too wide for a dense matrix, or for a Hessian."""
    has_amounts: bool = False
    """Motor's counts as they are, and each policy's total claims beside them."""
    keys: dict = field(default_factory=dict)
    """What bigs needs to read it as the peers do."""

    def read(self, data):
        frame = pd.read_csv(data / f"{self.file}.csv.gz").drop(columns=list(self.ignore))
        frame = frame.astype(dict.fromkeys(self.categorical, str))
        if self.has_amounts:
            claims = pd.read_csv(data / "freMTPL2sev.csv.gz").groupby("IDpol").ClaimAmount.sum()
            frame["ClaimAmount"] = frame.pop("IDpol").map(claims).fillna(0)
        elif self.label == "ClaimNb":
            frame[self.label] = (frame[self.label] > 0).astype(int)
        if self.label == "price":
            frame[self.label] = np.log(frame[self.label])
        for name in self.categorical:
            frame[name] = frame[name].astype("category")
        return frame

    def encode(self, frame, layout="sparse", dtype="float64", weights=None):
        """Numbers standardised, categories one-hot, and words counted. The layout "frame" is glum's."""
        if self.text:
            return _word_counts(frame[self.text], dtype)
        numbers = [name for name in frame if name != self.label and name not in self.categorical]
        x = frame[numbers].to_numpy(dtype, copy=True)
        shift, scale = x.mean(axis=0, dtype=float), x.std(axis=0, dtype=float)
        if weights is not None:
            shift = np.average(x, axis=0, weights=weights)
            scale = np.sqrt(np.average(np.square(x - shift), axis=0, weights=weights))
        if layout == "sparse":  # The bias is free, so centring changes no cost, and zeros can stay.
            shift[np.count_nonzero(x, axis=0) < len(x) / 2] = 0
        x -= shift.astype(dtype)
        x /= scale.astype(dtype)
        columns = [frame[name].cat for name in self.categorical]
        levels = [f"{name}={level}" for name in self.categorical for level in frame[name].cat.categories]
        if layout == "frame":
            x = pd.DataFrame(x, columns=numbers).join(frame[list(self.categorical)])
        elif layout == "dense":
            x = np.hstack([x, _one_hot(columns, dtype).toarray()]) if columns else x
        else:
            parts = [scipy.sparse.csr_array(x), *([_one_hot(columns, dtype)] if columns else [])]
            x = scipy.sparse.hstack(parts, format="csr")
        return Features(x, numbers + levels, shift, scale)


def _one_hot(columns, dtype):
    firsts = np.cumsum([0, *(len(column.categories) for column in columns)], dtype=np.int32)
    indices = (np.column_stack([column.codes for column in columns]) + firsts[:-1]).ravel()
    starts = np.arange(0, len(indices) + 1, len(columns), dtype=np.int32)
    return scipy.sparse.csr_array((np.ones(len(indices), dtype), indices, starts))


def _by_slot(names):
    """Renames a word as `_word_counts` does, since either of two that hash alike may name their feature."""
    known = set(names)

    def rename(name):
        column, is_named, word = name.partition("=")
        return (
            f"{column}#{stable_hashes([word])[0] % HASHED_WIDTH}" if is_named and name not in known else name
        )

    return rename


def _word_counts(texts, dtype):
    """Words that bigs hashes alike share a feature here too, so that there is one objective."""
    counter = CountVectorizer(
        preprocessor=lambda text: unicodedata.normalize("NFKC", text).lower(),
        token_pattern=r"\w+",
        dtype=np.dtype(dtype).type,
    )
    x = counter.fit_transform(texts)
    hashes = stable_hashes(counter.get_feature_names_out()) % HASHED_WIDTH
    slots, features = np.unique(hashes, return_inverse=True)
    x = scipy.sparse.csr_array((x.data, features.astype(np.int32)[x.indices], x.indptr))
    x.sum_duplicates()
    return Features(x, [f"{texts.name}#{slot}" for slot in slots.tolist()], np.zeros(0), np.zeros(0))


_ROLES = ("ROLLUP_1", "ROLLUP_2", "DEPTNAME", "TITLE", "FAMILY_DESC", "FAMILY", "CODE")
TABLES = {
    "motor": RealTable("freMTPL2freq", "ClaimNb", ("IDpol",), ("VehBrand", "VehGas", "Area", "Region")),
    "covtype": RealTable("covtype", "Cover_Type"),
    "amazon_access": RealTable(
        "amazon_access",
        "ACTION",
        categorical=("RESOURCE", "MGR_ID", *(f"ROLE_{name}" for name in _ROLES)),
        is_wide=True,
        keys={"maxCategories": 10_000},
    ),
    "imdb": RealTable("imdb_train", "label", text="text", is_wide=True),
    "20news": RealTable("20news_train", "label", text="text", is_wide=True),
    "kc_house": RealTable("kc_house_data", "price", ("id", "date"), ("zipcode",)),
}
