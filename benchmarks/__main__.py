"""Print a table of the groups' rows. Each group is a module whose `rows(folder)` yields them."""

import importlib
import logging
import tempfile
from pathlib import Path

import click

GROUPS = [
    "passes",
    "learners",
    "users",
    "tuned",
    "partitions",
    "commands",
    "sweeps",
    "estimators",
    "files",
    "memory",
    "engine",
]


@click.command()
@click.argument("groups", nargs=-1, type=click.Choice(GROUPS))
def main(groups):
    """Run GROUPS, or all. They need 20 GB of disk under build/, and nothing else running."""
    logging.getLogger("bigs").setLevel(logging.ERROR)  # many jobs are stopped short on purpose
    Path("build").mkdir(exist_ok=True)
    click.echo("| | measured | target | detail |\n| --- | --- | --- | --- |")
    for group in groups or GROUPS:
        with tempfile.TemporaryDirectory(dir="build", prefix=f"{group}-") as folder:
            for row in importlib.import_module(f"benchmarks.{group}").rows(Path(folder).resolve()):
                click.echo(row)


main()
