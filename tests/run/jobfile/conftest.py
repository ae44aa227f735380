import textwrap

import numpy as np
import pytest

from bigs.api.arguments import parse_overrides
from bigs.data.schema import Column, Label, Schema
from bigs.data.table import Table
from bigs.errors import BigsError
from bigs.model.target import Target
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import terms_of
from bigs.model.terms.scaling import Scaling
from bigs.model.trained import TrainedModel
from bigs.run.jobfile import load_job
from bigs.run.jobfile.job import stages_of

SCHEMA = Schema(
    (Column("a", "numeric"), Column("b", "numeric")), Label("y", True, True, ("-1", "1"), (50, 50))
)


class Folder:
    """Writes jobs. Their first three lines make a stage 1 that trains a hinge model."""

    def __init__(self, path):
        self.path = path
        self.tables = {"t": Table("t", SCHEMA, 1, ((100,),), 1000)}

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def job(self, *lines, cost="HingeCostFunction", overrides=(), name="a.job"):
        start = ["1.proc: Sgd", "1.input.table: t", f"1.Sgd.costFunction: {cost}"] if cost else []
        path = self.write(name, "".join(f"stage.{line}\n" for line in [*start, *lines]))
        return load_job(path, parse_overrides(overrides))

    def stages(self, *lines, **options):
        return stages_of(self.job(*lines, **options).pin(self.tables))

    def refusal(self, *lines, **options):
        with pytest.raises(BigsError) as caught:
            self.job(*lines, **options)
        return str(caught.value)

    def model(self, cost_function="HingeCostFunction", weight=1.0, **parameters):
        none = np.empty(0, np.float32)
        scaling = Scaling(2, np.empty(0, np.int64), none, none, none)
        target, weights = Target("classifier", ("-1", "1")), np.full((1, 3), weight)
        return TrainedModel(
            "linear",
            SCHEMA,
            FeatureMap(terms_of(SCHEMA), scaling),
            target,
            weights,
            cost_function,
            parameters,
            np.ones(2),
        )


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)
