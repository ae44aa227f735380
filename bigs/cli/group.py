"""The command group, and how errors reach the user."""

import difflib
import re
from typing import Any

import click

from bigs._version import __version__
from bigs.api.files import SameOutputError
from bigs.cli import drift, editing, evaluation, export, jobs, models, options, results, tables
from bigs.cli.terminal import Terminal, escaped
from bigs.errors import BigsError
from bigs.progress import current_progress

SECTIONS = {
    "From a file to predictions": [
        models.train,
        models.predict,
        evaluation.evaluate,
        drift.drift,
        models.explain,
        export.export,
        editing.edit,
    ],
    "Tables": [tables.import_file, tables.table_list, tables.table_show, tables.drop_table],
    "Jobs": [
        jobs.run,
        jobs.job_load,
        jobs.job_submit,
        jobs.worker,
        jobs.job_list,
        jobs.job_status,
        jobs.job_cancel,
        jobs.job_delete,
        jobs.examples,
    ],
    "Results": [results.validation_summary, results.output_download, results.report],
}


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        terminal = Terminal(ctx)
        before = current_progress.set(terminal)
        try:
            return super().invoke(ctx)
        except SameOutputError as error:
            raise click.UsageError(escaped(str(error))) from error
        except BigsError as error:
            names_a_key = re.search(r"\b[Ss]et \w+: ", str(error)) and "--set " not in str(error)
            how = "\nOn the command line, a key is given as --set 'KEY=VALUE'." if names_a_key else ""
            raise click.ClickException(escaped(f"{error}{how}", keep_lines=True)) from error
        except BrokenPipeError:
            ctx.exit(0)  # The reader closed the pipe, as head does.
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(escaped(f"{place}{error.strerror or error}.")) from error
        except MemoryError as error:
            raise click.ClickException("There is not enough memory. Give a smaller --memory.") from error
        except click.UsageError as error:
            raise click.UsageError(escaped(error.format_message(), keep_lines=True), error.ctx) from error
        finally:
            terminal.close()
            current_progress.reset(before)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        try:
            return super().resolve_command(ctx, args)
        except click.UsageError:
            words = set(args[0].split("."))
            alike = [name for name in self.commands if words <= set(name.split("."))]
            if alike := alike or difflib.get_close_matches(args[0], self.commands):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {' or '.join(map(repr, alike))}?")
            raise

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:{width}}", c.get_short_help_str(80)) for c in commands])


@click.group("bigs", cls=_Group, context_settings={"help_option_names": ["-h", "--help"]})
@options.store
@click.version_option(__version__, prog_name="bigs", message="%(prog)s %(version)s")
def command_line() -> None:
    """Go from a data file to an accurate model that people can read.

    \b
    Example:
      bigs train data.csv --label price -o price.model
      bigs explain price.model
      bigs predict price.model new.csv
    """


for _commands in SECTIONS.values():
    for _command in _commands:
        command_line.add_command(_command)
command_line.add_command(results.output_download, "download.output")
