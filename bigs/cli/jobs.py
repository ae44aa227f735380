"""The commands that load, run and manage jobs."""

from pathlib import Path
from typing import Any

import click

from bigs.api.listening import current_listener
from bigs.cli import options
from bigs.cli.status import job_lines, status_lines
from bigs.cli.summary import say_summary
from bigs.cli.text import say, say_json

_SUBMITTED = {
    "queued": "is queued",
    "resumed": "is queued to go on where it stopped",
    "restarted": "is queued to start again, since its inputs have changed",
    "running": "is already running",
}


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


def _require_job(file: Path | None, keys: tuple[str, ...]) -> None:
    if file is None and not keys:
        raise click.UsageError("Give a job file, or its keys with --set.")


@click.command("job.load")
@click.argument("file", type=options.PATH, required=False)
@options.keys("a job key, over those of FILE")
@options.store
def job_load(file: Path | None, keys: tuple[str, ...]) -> None:
    """Check and store a job, and print its number.

    FILE has Java property syntax, or is YAML. Loading imports the classes that it names.

    \b
    Example:
      bigs job.load jobs/sgd-logit-iris.job --set stage.01.Sgd.iterations=20
    """
    _require_job(file, keys)
    say([str(options.open_store().load_job(file, keys=keys))])


@click.command("job.submit")
@options.job
@options.store
def job_submit(job: int) -> None:
    """Check a job against its tables and queue it.

    A failed or cancelled job is resumed. A finished one is an error.

    \b
    Example:
      bigs job.submit 1
    """
    current_listener.get().info(f"Job {job} {_SUBMITTED[options.open_store().submit(job)]}.")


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
    if options.open_store().work(**worker_options):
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
    _require_job(file, keys)
    store = options.open_store()
    summary = store.run(file, keys=keys, **worker_options)
    say_summary(summary, as_json)
    assert summary["job"] is not None
    downloads = {"training": ("model", "model -o FILE"), "prediction": ("predictions", "csv")}
    for stage in store.status(summary["job"])["stages"]:
        if stage["kind"] in downloads:
            what, how = downloads[stage["kind"]]
            command = options.command(f"output.download {summary['job']} {stage['stage']} {how}")
            current_listener.get().info(f"Get the {what} with: {command}")
    if forever:
        store.work(forever=True, **worker_options)


@click.command("job.list")
@options.as_json
@options.store
def job_list(as_json: bool) -> None:
    """List the jobs.

    \b
    Example:
      bigs job.list
    """
    jobs = options.open_store().jobs()
    if as_json:
        say_json(jobs)
    elif jobs:
        say(job_lines(jobs))
    else:
        current_listener.get().info("There are no jobs. Load one with: bigs job.load FILE")


@click.command("job.status")
@options.job
@options.as_json
@options.store
def job_status(job: int, as_json: bool) -> None:
    """Show a job's progress, keys and costs, or why it failed.

    \b
    Example:
      bigs job.status 1
    """
    status = options.open_store().status(job)
    if as_json:
        say_json(status)
    else:
        say(status_lines(status))


@click.command("job.cancel")
@options.job
@options.store
def job_cancel(job: int) -> None:
    """Stop a running job. job.submit resumes it.

    \b
    Example:
      bigs job.cancel 1
    """
    options.open_store().cancel(job)
    current_listener.get().info(f"Job {job} is cancelled.")


@click.command("job.delete")
@options.job
@options.store
def job_delete(job: int) -> None:
    """Remove a job and its results.

    \b
    Example:
      bigs job.delete 1
    """
    options.open_store().delete(job)
    current_listener.get().info(f"Job {job} is deleted.")


@click.command("examples")
@click.argument("folder", type=options.PATH)
def examples(folder: Path) -> None:
    """Write the example jobs and data into a folder.

    Files that are already there are left as they are.

    \b
    Example:
      bigs examples demo
    """
    from bigs.api.examples import write_examples

    for path, is_written in write_examples(folder).items():
        if is_written:
            say([str(path)])
        else:
            current_listener.get().note(f"{path} is already there, and was left as it is.")
