"""The commands that give a job's results."""

from pathlib import Path

import click

import bigs
from bigs.cli import options

_FILE_FORMATS = ("model", "onnx")


@click.command("validation.summary")
@options.job
@options.as_json
@options.store
def validation_summary(job: int, as_json: bool) -> None:
    """Rank a job's settings by their metrics.

    Each metric has its mean and standard deviation over the splits. An SgdPredict stage appears as one
    setting with one split.

    \b
    Example:
      bigs validation.summary 1
    """
    from bigs.cli.summary import say_summary

    say_summary(options.open_store().summary(job), as_json)


@click.command("output.download")
@options.job
@click.argument("stage", type=int)
@click.argument(
    "format",
    type=click.Choice(["raw", "numpy", "json", "csv", *_FILE_FORMATS]),
    metavar="[FORMAT]",
    required=False,
)
@options.output("Write to this file, and not to standard output.")
@click.option("--setting", type=int, metavar="K", help="The setting of a sweep. Default: the best.")
@options.store
def output_download(
    job: int, stage: int, format: str | None, output: Path | None, setting: int | None
) -> None:
    """Print a stage's model, cost or predictions.

    FORMAT is raw (the default), numpy, json or csv; or, with -o, model or onnx. Predictions come as csv (their
    default) or json, in the order of the imported file. download.output is the same command.

    \b
    Example:
      bigs output.download 1 1 numpy
      bigs output.download 1 1 model -o iris.model
    """
    to = options.destination(output)
    if format in _FILE_FORMATS and not isinstance(to, Path):
        raise click.UsageError(f"The format {format} is a file. Name it with -o FILE.")
    if format is None and output and (meant := output.suffix[1:].lower()) in _FILE_FORMATS:
        raise click.UsageError(f"The default format is raw numbers. For such a file, add the format: {meant}")
    options.open_store().output(job, stage, format, to=to, setting=setting)


@click.command("report")
@click.argument("source", metavar="MODEL|JOB")
@options.output("The page to write.", required=True)
@options.store
def report(source: str, output: Path) -> None:
    """Write what a model learned, and how well, as one HTML page.

    Give a model file, or the number of a job. Write a file whose name is a number as ./1. The page opens
    offline. This needs the extra "report".

    \b
    Example:
      bigs report flats.model -o report.html
      bigs report 1 -o report.html
    """
    try:
        job = int(source)
    except ValueError:
        bigs.Model.load(source).report(options.destination(output))
    else:
        options.open_store().report(job, to=options.destination(output))
