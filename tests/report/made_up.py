"""Reports and models of any size and with any names, made without training."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

from bigs.data.schema import Column, Schema
from bigs.model.target import Target
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import terms_of
from bigs.model.terms.scaling import Scaling
from bigs.model.trained import TrainedModel


def model_of(columns, weights, classes=(), form="linear", factor=1.0, prior=(1,)):
    columns = tuple(c if isinstance(c, Column) else Column(c, "numeric") for c in columns)
    schema = Schema(columns, Column("label", "numeric"))
    zero = np.zeros(1, np.float32)
    scaling = Scaling(schema.width, np.array([0]), zero, zero + factor, zero)
    target = Target("classifier" if classes else "regressor", tuple(classes))
    return TrainedModel(
        form,
        schema,
        FeatureMap(terms_of(schema), scaling),
        target,
        np.array(weights, float),
        "Q",
        {},
        np.array(prior),
    )


def setting_of(number, values, score, metric="accuracy", **more):
    spread = {"mean": score, "std": score / 50, "splits": [score, score]}
    return {"setting": number, "values": values, "metrics": {metric: spread}} | more


def report_of(settings, classes=None, best=1, **more):
    return {
        "stage": 1,
        "kind": "training",
        "process": "Sgd",
        "table": "test",
        "rows": 100,
        "purpose": "classifier" if classes else "regressor",
        "classes": classes,
        "method": "tuned",
        "validation": "CrossValidation, 2 folds",
        "metric": next(iter(settings[best - 1]["metrics"]), None),
        "best": best,
        "settings": settings,
    } | more


class Parsed(HTMLParser):
    """A page's tags, its text, its tables' rows, and the texts of each chart by its description."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.rows, self.charts, self._parts = set(), set(), [], {}, []
        self._cell = None
        self.feed(html)
        self.text = " ".join("".join(self._parts).split())
        self.rows = [[" ".join("".join(cell).split()) for cell in row] for row in self.rows]

    def handle_starttag(self, tag, attrs):
        attributes = dict(attrs)
        self.tags.add(tag)
        self.attributes |= set(attributes)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self._cell = []
            self.rows[-1].append(self._cell)
        elif tag == "img":
            svg = base64.b64decode(
                attributes["src"].removeprefix("data:image/svg+xml;base64,"), validate=True
            )
            texts = ElementTree.fromstring(svg).iterfind(".//{*}text")
            self.charts[attributes["alt"]] = [text.text for text in texts]

    def handle_endtag(self, tag):
        if tag == "table":
            self._cell = None

    def handle_data(self, data):
        self._parts.append(data)
        if self._cell is not None:
            self._cell.append(data)
