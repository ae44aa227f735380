import errno
import re
import runpy
import shlex
from pathlib import Path

import click
import pytest

from bigs import Store, __version__
from bigs.cli.group import command_line

DOCS = Path(__file__).parents[2] / "docs"
READING = [
    "table.list",
    "table.show t",
    "job.list",
    "job.status 1",
    "validation.summary 1",
    "output.download 1 1",
]
FINDING_NOTHING = [
    "report 1 -o r.html",
    "drop.table t",
    "job.submit 1",
    "job.cancel 1",
    "job.delete 1",
    "worker",
]
REFUSED = ["job.load absent.job", "import.file absent.csv t", "import.file datasets/iris.csv t --set lable=1"]


@pytest.mark.parametrize("name", command_line.commands)
def test_help_has_an_example_that_parses(bigs, name):
    command = command_line.commands[name]
    examples = re.findall(r"^ +bigs (.+)$", bigs(f"{name} --help").stdout, re.MULTILINE)
    assert examples
    for example in examples:
        first, *arguments = shlex.split(example)
        assert first == command.name
        command.make_context(first, arguments)


def test_reference_pages_are_current():
    for name, text in runpy.run_path(str(DOCS / "generate.py"))["pages"]().items():
        assert (DOCS / name).read_text(encoding="utf-8") == text, "Run: python docs/generate.py"


def test_version(bigs):
    assert bigs("--version").stdout == f"bigs {__version__}\n"


def test_mistyped_command_gets_a_suggestion(bigs):
    assert "'validation.summary'" in bigs.error("validation.sumary 1", 2)


def test_shell_completes_command_names(bigs):
    shell = {"_BIGS_COMPLETE": "bash_complete", "COMP_WORDS": "bigs job.s", "COMP_CWORD": "1"}
    assert bigs("", env=shell).stdout.split() == ["plain,job.status", "plain,job.submit"]


@pytest.mark.parametrize(
    "command",
    [
        "job.load",
        "job.load a.job --set stepSize",
        "job.status first",
        "worker --memory lots",
        "worker --threads 0",
        "import.file a.csv t 0",
        "import.file a.csv t jobs/annotatedCsv.parser",
        "import.file a.csv t --replace --append",
        "output.download 1 1 model",
        "output.download 1 1 pickle",
        "train a.csv",
        "train a.csv -o -",
    ],
)
def test_wrong_usage_exits_with_2(bigs, command):
    assert "Usage:" in bigs.error(command, 2)


@pytest.mark.parametrize("command", READING + FINDING_NOTHING + REFUSED)
def test_command_with_nothing_to_store_makes_no_file(bigs, command):
    before = set(Path().iterdir())
    succeeds = command in ("table.list", "job.list", "drop.table t", "worker")
    assert bigs(command, 0 if succeeds else 1).stderr
    assert set(Path().iterdir()) == before


def test_store_is_the_option_then_the_variable_then_the_default(bigs):
    variable = {"BIGS_STORE": "variable.db"}
    bigs("--store option.db import.file datasets/iris.csv before", env=variable)
    bigs("import.file datasets/iris.csv after --store option.db", env=variable)
    bigs("import.file datasets/iris.csv variable", env=variable)
    bigs("import.file datasets/iris.csv default")
    names = {
        db.name: [t["name"] for t in bigs.json(f"--store {db} table.list")] for db in Path().glob("*.db")
    }
    assert names == {"option.db": ["after", "before"], "variable.db": ["variable"], "bigs.db": ["default"]}


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "Error: No space left on device."),
        (PermissionError(errno.EACCES, "Permission denied", "a/b"), "Error: a/b: Permission denied."),
        (KeyboardInterrupt(), "Aborted!"),
    ],
)
def test_system_errors_and_interrupts_give_no_traceback(bigs, monkeypatch, error, message):
    def fail(_):
        raise error

    monkeypatch.setattr(Store, "jobs", fail)
    assert bigs.error("job.list").strip() == message


def test_examples_are_written_and_never_overwritten(bigs):
    Path("demo/datasets").mkdir(parents=True)
    Path("demo/datasets/iris.csv").write_text("mine")
    result = bigs("examples demo")
    assert "iris.csv is already there" in result.stderr
    assert Path("demo/datasets/iris.csv").read_text() == "mine"
    for path in ("jobs/sgd-logit-iris.job", "datasets/iris0.csv"):
        assert Path("demo", path).read_bytes() == Path(path).read_bytes()


def test_every_option_is_explained():
    options = [p for c in command_line.commands.values() for p in c.params if isinstance(p, click.Option)]
    assert options and all(option.help for option in options)
