"""The command that checks a model on labelled rows."""

from pathlib import Path

import click

import bigs
from bigs.cli import options
from bigs.cli.models import _code, _interval, _model, _path, _threshold


@click.command("evaluate")
@_model
@_path
@_threshold
@_interval
@options.keys("a parser key")
@_code
@options.as_json
def evaluate(
    model: Path,
    path: Path,
    threshold: float | None,
    interval: float | None,
    keys: tuple[str, ...],
    code: Path | None,
    as_json: bool,
) -> None:
    """Print a model's metrics on a labelled file.

    The file is read as predict reads it. --threshold moves accuracy, F1 and the confusion matrix, but not the
    AUC or the log loss.

    \b
    Example:
      bigs evaluate iris.model datasets/iris.csv
    """
    from bigs.cli.summary import say_summary

    say_summary(
        bigs.Model.load(model, code=code).evaluate(path, keys=keys, threshold=threshold, interval=interval),
        as_json,
    )
