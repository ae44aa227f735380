"""The commands that work on jobs."""

from pathlib import Path
from typing import Any

import click

from bigs.cli import options
from bigs.cli.summary import say_summary
from bigs.progress import current_progress


def _worker_options(command: options.F) -> options.F:
    shared = [
        options.threads,
        options.memory,
        click.option("--forever", is_flag=True, help="Wait for further jobs, and never exit."),
        click.option(
            "--dask", metavar="ADDRESS", help="Run the tasks on this Dask cluster. local starts one."
        ),
        click.option(
            "--lease",
            type=click.FloatRange(min=0, min_open=True),
            default=30.0,
            metavar="SECONDS",
            help="The silence after which others take over this worker's tasks. Default: 30.",
        ),
    ]
    for option in reversed(shared):
        command = option(command)
    return command


@click.command("worker")
@_worker_options
@options.store
def worker(**worker_options: Any) -> None:
    """Work until no job is running.

    Any number of workers can share a store. The exit status is 1 if a job failed meanwhile.

    \b
    Example:
      bigs worker --threads 4 --memory 2G
    """
    try:
        failed = options.open_store().work(**worker_options)
    except KeyboardInterrupt:
        current_progress.get().info("The tasks are handed back. Any worker can go on with the running jobs.")
        raise
    if failed:
        raise click.exceptions.Exit(1)


@click.command("run")
@click.argument("file", type=options.PATH, required=False)
@options.keys("a job key, over those of FILE")
@_worker_options
@options.as_json
@options.store
def run(
    file: Path | None, keys: tuple[str, ...], as_json: bool, forever: bool, **worker_options: Any
) -> None:
    """Load a job, work on it and print its summary.

    Other jobs are left alone, unless --forever makes this a worker afterwards.

    \b
    Example:
      bigs run jobs/sgd-logit-iris.job --set stage.01.Sgd.stepSize=0.1:0.01
    """
    options.require_job(file, keys)
    store = options.open_store()
    summary = store.run(file, keys=keys, **worker_options)
    say_summary(summary, as_json)
    assert summary["job"] is not None
    downloads = {"training": ("model", "model -o FILE"), "prediction": ("predictions", "csv")}
    for stage in store.status(summary["job"])["stages"]:
        if stage["kind"] in downloads:
            what, how = downloads[stage["kind"]]
            command = options.command(f"output.download {summary['job']} {stage['stage']} {how}")
            current_progress.get().info(f"Get the {what} with: {command}")
    if forever:
        store.work(forever=True, **worker_options)
