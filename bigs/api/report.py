"""The report on a model file."""

from pathlib import Path

from bigs.api import files
from bigs.api.model import read_model
from bigs.report import model_page


def write_report(model: Path, to: files.Destination) -> None:
    files.check_outputs(to, reads=[model])
    files.write(to, [model_page(read_model(model), model.name).encode()])
