"""Writes the reference pages from the declarations in the code. Run it as: python docs/generate.py"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import click

from bigs.cli.group import SECTIONS, command_line
from bigs.data.readers import ParserOptions
from bigs.fit.validation.metrics import METRICS
from bigs.parameters import REQUIRED, Configurable, Parameter, spell
from bigs.run.jobfile import COST_FUNCTIONS, PROCESSES, VALIDATIONS
from bigs.run.jobfile.keys import STAGE_KEYS
from bigs.run.jobfile.sweeps import MAX_SETTINGS

BANNER = "<!-- Written by docs/generate.py. Edit the code, and run that. -->"

COMMANDS = """\
# Commands

Run them as `bigs [--store PATH] COMMAND` or `python -m bigs`. `bigs COMMAND --help` prints a command's entry,
and `bigs --version` the version.

- The store is one SQLite file: `--store`, else `$BIGS_STORE`, else `bigs.db` in the current folder. `--store`
  may also follow the command's name. Commands that only read never create the file.
- Results go to standard output. Progress, warnings and errors go to standard error.
- The exit status is 0 when done, 1 when failed or interrupted, and 2 for wrong usage.
- A file named by `-o` is written whole or not at all.
- [Job keys](job-keys.md) and [parser keys](parser-keys.md) list what `--set` takes. [Python](python.md#results)
  gives the shapes that `--json` prints."""

COMPLETION = """\
## Shell completion

| shell | add to | this line |
| --- | --- | --- |
| bash | `~/.bashrc` | `eval "$(_BIGS_COMPLETE=bash_source bigs)"` |
| zsh | `~/.zshrc` | `eval "$(_BIGS_COMPLETE=zsh_source bigs)"` |
| fish | `~/.config/fish/completions/bigs.fish` | `_BIGS_COMPLETE=fish_source bigs \\| source` |"""

JOB_KEYS = f"""\
# Job keys

A job is a list of stages, which run in number order. In a property file, each key begins with its stage, and a
class's keys go under its simple name:

```properties
stage.01.proc: Sgd
stage.01.Sgd.costFunction: LogRegressionCostFunction
stage.01.LogRegressionCostFunction.regularization: 0.01:0.001
stage.01.input.table: iris
stage.01.validation: CrossValidation
```

A file that ends in `.yaml` or `.yml` has a list `stages:` whose items nest the same keys. With its aliases written
out, it may be at most 1 MB. `bigs train --set`
takes them without the stage, and without the class where only one has the key: `--set regularization=0.01`.
A short key that your own class declares goes to that class, and `parser.weight` or `Sgd.pairs` names the built-in one.

Values separated by colons, or a YAML list, are a sweep. Each combination of the swept values is a setting, up to
{MAX_SETTINGS:,} in a stage. Keys of a process that trains, and of its cost function, can be swept."""

STAGE_KEY_MEANINGS = {
    "proc": "The stage's [process](#processes). Required.",
    "input.table": "The table that the stage reads. Required.",
    "output.table": "A name under which the results are kept. `drop.table` removes them by it.",
    "validation": "A [validation](#validations), or `none`. The stage also trains on the whole table.",
    "metric": "What ranks the settings, by default the first that applies. "
    + " ".join(f"{purpose.title()}: `{'`, `'.join(names)}`." for purpose, names in METRICS.items()),
    "model": "The model file of a stage that does not train. Default: the nearest earlier model.",
}

PARSER_KEYS = """\
# Parser keys

These say how a file is read. Every key is optional. Put them in a parser file for `import.file`, one
`key: value` to a line, or give them as `--set key=value` to `import.file`, `train`, `predict` and `evaluate`."""


def pages() -> dict[str, str]:
    """Each page's text by its file name."""
    parts = {
        "commands.md": [COMMANDS, *_commands(), COMPLETION],
        "job-keys.md": [JOB_KEYS, *_job_keys()],
        "parser-keys.md": [PARSER_KEYS, _keys(ParserOptions.parameters())],
    }
    return {name: "\n\n".join([BANNER, *paragraphs]) + "\n" for name, paragraphs in parts.items()}


def _commands() -> Iterator[str]:
    for title, commands in SECTIONS.items():
        yield f"## {title}"
        for command in commands:
            context = click.Context(command)
            text, _, examples = inspect.cleandoc(command.help).partition("\b\nExample:\n")
            yield f"### {command.name}"
            yield f"`{' '.join([command_line.name, command.name, *command.collect_usage_pieces(context)])}`"
            yield text.strip()
            # --store is described once, above, wherever it means the same.
            options = [
                (f"`{option.get_help_record(context)[0]}`", option.help + " Required." * option.required)
                for option in command.params
                if isinstance(option, click.Option) and option.help != command_line.params[0].help
            ]
            if options:
                yield _table(("option", "meaning"), options)
            yield f"```sh\n{inspect.cleandoc(chr(10) + examples)}\n```"


def _job_keys() -> Iterator[str]:
    yield "## Stages"
    yield _table(("key", "meaning"), [(f"`{key}`", STAGE_KEY_MEANINGS[key]) for key in STAGE_KEYS])
    yield "## Processes"
    yield from _classes(PROCESSES)
    yield "## Cost functions"
    yield (
        "z is wᵀx, with the bias last, and y is ±1 for a classifier. Training minimises the mean of the cost. "
        "A linear cost function adds γ times its penalty to the formula given here."
    )
    yield from _classes(COST_FUNCTIONS)
    yield "## Validations"
    yield from _classes(VALIDATIONS)


def _classes(classes: Mapping[str, type[Configurable]]) -> Iterator[str]:
    """A key that several classes share is described under the first."""
    described: dict[tuple[str, Parameter], str] = {}
    for name, cls in classes.items():
        yield f"### {name}"
        yield inspect.cleandoc(cls.__doc__)
        by_owner: dict[str, dict[str, Parameter]] = {}
        for key, field in cls.parameters().items():
            by_owner.setdefault(described.setdefault((key, field), name), {})[key] = field
        if name in by_owner:
            yield _keys(by_owner.pop(name))
        for owner, keys in by_owner.items():
            yield f"As for [{owner}](#{owner.lower()}): `{'`, `'.join(keys)}`."


def _keys(parameters: Mapping[str, Parameter]) -> str:
    def default(field: Parameter) -> str:
        if field.default is REQUIRED:
            return "required"
        return "" if field.default in (None, ()) else f"`{spell(field.default)}`"

    required_first = sorted(parameters.items(), key=lambda item: item[1].default is not REQUIRED)
    rows = [(f"`{key}`", field.describe(), default(field), field.help) for key, field in required_first]
    return _table(("key", "value", "default", "meaning"), rows)


def _table(header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [header, ("---",) * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8", newline="\n")
