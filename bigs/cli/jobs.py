"""The commands that load and manage jobs."""

from pathlib import Path

import click

from bigs.cli import options
from bigs.cli.status import job_lines, status_lines
from bigs.cli.text import say, say_json
from bigs.progress import current_progress

_SUBMITTED = {
    "queued": "is queued",
    "resumed": "is queued to go on where it stopped",
    "restarted": "is queued to start again, since its inputs have changed",
    "running": "is already running",
}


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
    options.require_job(file, keys)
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
    current_progress.get().info(f"Job {job} {_SUBMITTED[options.open_store().submit(job)]}.")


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
        current_progress.get().info("There are no jobs. Load one with: bigs job.load FILE")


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
    current_progress.get().info(f"Job {job} is cancelled.")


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
    current_progress.get().info(f"Job {job} is deleted.")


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
            current_progress.get().warn(f"{path} is already there, and was left as it is.")
