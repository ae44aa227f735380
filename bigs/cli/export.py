"""The command that writes a model file in another format."""

from pathlib import Path

import click
from click.core import ParameterSource

import bigs
from bigs.cli import options


@click.command("export")
@click.argument("model", type=options.PATH)
@click.argument(
    "format",
    type=click.Choice(["raw", "numpy", "json", "csv", "table", "model", "onnx", "sql"]),
    metavar="FORMAT",
)
@options.output("Write to this file, and not to standard output.")
@click.option("--table", default="data", metavar="NAME", help="For sql, the table to read. Default: data.")
@click.option(
    "--dialect",
    type=click.Choice(["sqlite", "postgresql", "duckdb"]),
    default="sqlite",
    help="For sql, the database. Default: sqlite.",
)
@options.keep
@click.option("--interval", type=float, metavar="P", help="For sql, add lower and upper, as predict does.")
@click.option(
    "--threshold", type=float, metavar="P", help="For sql, predict the second class from this probability on."
)
@click.option("--reasons", type=int, metavar="N", help="For sql, add reason1 to reasonN, as predict does.")
@click.option(
    "--points",
    metavar="SCORE,ODDS,STEP",
    help="For table, add a scorecard's points: SCORE at these ODDS of the commoner class, and STEP more to double "
    "them. A fourth part names another class.",
)
def export(
    model: Path,
    format: str,
    output: Path | None,
    table: str,
    dialect: str,
    keep: tuple[str, ...],
    interval: float | None,
    threshold: float | None,
    reasons: int | None,
    points: str | None,
) -> None:
    """Write a model as a table, SQL, ONNX, JSON or a list of weights.

    FORMAT is table, sql, json, csv, numpy or raw; or, with -o, onnx or model. table is the whole model for
    people to read and edit, in CSV, or a workbook with -o FILE.xlsx. sql is one SELECT that predicts for each
    row of a table.

    \b
    Example:
      bigs export iris.model json
      bigs export iris.model table
      bigs export iris.model sql --table flowers --dialect postgresql --keep id
    """
    to, context = options.destination(output), click.get_current_context()
    if format in ("model", "onnx") and not isinstance(to, Path):
        raise click.UsageError(f"The format {format} is a file. Name it with -o FILE.")
    for option in ("table", "dialect", "keep", "interval", "threshold", "reasons"):
        if format != "sql" and context.get_parameter_source(option) != ParameterSource.DEFAULT:
            raise click.UsageError(f"--{option} is for the format sql. Leave it out.")
    if points is not None and format != "table":
        raise click.UsageError("--points is for the format table. Leave it out.")
    bigs.Model.load(model).export(
        format,
        to,
        table=table,
        dialect=dialect,
        keep=keep,
        interval=interval,
        threshold=threshold,
        reasons=reasons,
        points=points,
    )
