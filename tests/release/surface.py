"""The public surface as a list of facts. At a release, `python -m tests.release.surface N` records them.

A later version may add facts, and must keep those of every release.
"""

import contextlib
import importlib
import inspect
import json
import shlex
import shutil
import sys
import tempfile
import typing
from pathlib import Path

import click
from click.testing import CliRunner

import bigs
import bigs.sklearn
from bigs.cli.group import command_line
from bigs.data.readers import ParserOptions
from bigs.parameters import REQUIRED, Entry

HERE = Path(__file__).parent
CLASS_PACKAGES = ("learning.sgd", "learning.sgd.functions", "learning.online", "validation")
_VALUES = ("0", "1", "2", "0.5", "-1", "1000", "1e-4", "true", "no", "auto", "all", "a, b")
_SESSION = (
    "import.file datasets/iris0.csv test 1 jobs/annotatedCsv.parser",
    "import.file datasets/iris.csv iris 2",
    "import.file datasets/iris.csv petals --label petal_width",
    "table.list --json",
    "table.show iris --json",
    "job.load jobs/sgd-logit-iris.job",
    "job.submit 1",
    "job.list --json",
    "worker",
    "job.status 1 --json",
    "validation.summary 1 --json",
    "run jobs/onlineKmeans-iris.job --json",
    "run jobs/regression-iris.job --json",
    "run jobs/multiclass-iris.job --json",
    "run --json --set stage.01.proc=Sgd --set stage.01.Sgd.costFunction=LogRegressionCostFunction"
    " --set stage.01.input.table=iris --set stage.02.proc=SgdPredict --set stage.02.input.table=iris"
    " --set stage.02.output.table=out --set stage.03.proc=SgdCostEvaluator --set stage.03.input.table=iris",
    "job.status 5 --json",
    "table.show out --json",
    *(
        f"output.download {stage} {form}"
        for stage in ("2 1", "5 1", "5 2", "5 3")
        for form in ("json", "csv")
    ),
    "train datasets/iris.csv -o iris.model --json",
    "evaluate iris.model datasets/iris.csv --json",
    "predict iris.model datasets/iris.csv",
    "predict iris.model datasets/iris.csv --probabilities",
)


def commands():
    context = click.Context(command_line)
    found = {name: command_line.get_command(context, name) for name in command_line.list_commands(context)}
    for name, command in ({"bigs": command_line} | found).items():
        arguments = [param for param in command.params if isinstance(param, click.Argument)]
        yield f"{name} needs {sum(param.required for param in command.params)} values"
        yield from (f"{name} takes an argument in place {place}" for place, _ in enumerate(arguments, 1))
        for option in (param for param in command.params if isinstance(param, click.Option)):
            kind = "a flag" if option.is_flag else "values" if option.multiple else "a value"
            yield from (f"{name} {spelling} is {kind}" for spelling in option.opts)
            if isinstance(option.default, int | float | str):
                yield f"{name} {option.opts[0]} defaults to {option.default!r}"


def keys():
    classes = {"parser": ParserOptions}
    for package in (importlib.import_module(f"bigs.modules.{name}") for name in CLASS_PACKAGES):
        classes |= {f"{package.__name__}.{name}": getattr(package, name) for name in package.__all__}
    for name, cls in classes.items():
        yield f"{name} exists"
        for key, field in cls.parameters().items():
            default = "nothing" if field.default is REQUIRED else repr(field.default)
            subject = f"{name.rpartition('.')[2]}.{key}"
            yield f"{subject} defaults to {default}{' and sweeps' * field.sweeps}"
            for text in (*_VALUES, *_choices(field.kind)):
                with contextlib.suppress(bigs.BigsError):
                    if (value := field.parse(Entry(key, text, ""))) != text or text not in _VALUES:
                        yield f"{subject} reads {text} as {value!r}"


def _choices(kind):
    for part in typing.get_args(kind):
        yield from [part] if isinstance(part, str) else _choices(part)


def python_names():
    for package in (bigs, bigs.sklearn):
        for name in package.__all__:
            member = getattr(package, name)
            yield from _signature(f"{package.__name__}.{name}", member)
            for attribute in dir(member) if inspect.isclass(member) else ():
                owner = next(base for base in member.__mro__ if attribute in vars(base))
                if attribute[0] != "_" and owner.__module__.startswith("bigs."):
                    yield from _signature(f"{name}.{attribute}", inspect.getattr_static(member, attribute))


def _signature(name, member):
    yield f"{name} exists"
    function = getattr(member, "__func__", getattr(member, "fn", member))
    if name in ("bigs.Model", "bigs.BigsError") or not callable(function):  # users never call these
        return
    parameters = inspect.signature(function).parameters.values()
    yield f"{name} needs {[argument.name for argument in parameters if argument.default is argument.empty]}"
    for place, argument in enumerate(parameters):
        yield f"{name} takes {argument.name}" + f"={argument.default!r}" * (
            argument.default is not argument.empty
        )
        if argument.kind is argument.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {argument.name} in place {place}"


def outputs():
    """The keys and types of each command's JSON, and the header of its CSV."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for part in ("jobs", "datasets"):
            shutil.copytree(HERE.parents[1] / part, part)
        for number, command in enumerate(_SESSION):
            result = CliRunner().invoke(command_line, shlex.split(command), env={"BIGS_STORE": None})
            assert result.exit_code == 0, result.output
            if "json" in command:
                yield from _shape(f"{number} {command.split()[0]} ", json.loads(result.stdout))
            elif command.startswith(("predict", "output.download")):
                lines = result.stdout.splitlines()
                yield f"{command}: {len(lines)} lines, from {lines[0]}"
            else:
                yield f"{command}: {result.stdout}" if command.startswith("job.load") else f"{command} runs"


def _shape(path, value):
    kind = "number" if type(value) in (int, float) else type(value).__name__
    yield path + ("" if value is None else f" is {kind}")
    if isinstance(value, dict):
        for key, part in value.items():
            yield f"{path}.{key}"
            yield from _shape(f"{path}.{key}", part)
    elif isinstance(value, list):
        for part in value:
            yield from _shape(f"{path}[]", part)


PARTS = {part.__name__: part for part in (commands, keys, python_names, outputs)}

if __name__ == "__main__":
    facts = {name: list(dict.fromkeys(part())) for name, part in PARTS.items()}
    (HERE / f"surface-{sys.argv[1]}.json").write_text(json.dumps(facts, indent=0, ensure_ascii=False) + "\n")
