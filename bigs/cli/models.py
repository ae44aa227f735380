"""The commands that go from a data file to a model file, and from there to predictions."""

from contextlib import nullcontext
from pathlib import Path

import click

import bigs
from bigs.api.files import check_writable
from bigs.cli import options
from bigs.progress import current_progress

_model = click.argument("model", type=options.PATH)
_path = click.argument("path", type=options.PATH)
_code = click.option(
    "--code",
    type=options.PATH,
    metavar="FILE",
    help="The Python file of your own class, if the model needs it.",
)


@click.command("train")
@_path
@options.label
@click.option(
    "--auto", is_flag=True, help="Make the best model with no help: curves, pairs, penalties and the loss."
)
@options.output("The model file to write.", required=True)
@options.keys("a parser key, or a job key without its stage.NN. prefix")
@options.threads
@options.memory
@options.as_json
@options.store_option("Leave the table and the job in this store. Default: none is left.")
def train(
    path: Path,
    label: str | None,
    auto: bool,
    output: Path,
    keys: tuple[str, ...],
    threads: int | None,
    memory: int | None,
    as_json: bool,
) -> None:
    """Train and validate a model on a data file.

    It picks logistic regression or least squares from the label, and validates by five folds, or by one
    holdout from 100,000 rows on. Data whose rows outgrow --memory goes through a temporary store in $TMPDIR.

    \b
    Example:
      bigs train datasets/iris.csv -o iris.model
      bigs train sales.csv --label price --auto -o price.model
      bigs train sales.csv --label price -o price.model --set regularization=0.1:0.001
    """
    from bigs.api.explanation import explanation_of
    from bigs.cli.explanation import LEADING_TERMS, say_leading_terms
    from bigs.cli.summary import say_summary
    from bigs.engine.machine import usable_cores
    from bigs.kernels.precompiling import precompiling

    if str(output) == "-":
        raise click.UsageError("A model is a file. Name it with -o FILE.")
    if output.suffix.lower() == ".onnx":
        raise click.UsageError(
            "train writes a bigs model. For ONNX, add --store and then use output.download."
        )
    store = options.given_store()
    check_writable(output, path, *filter(None, [store]))
    with precompiling() if (threads or usable_cores()) > 1 else nullcontext():
        model = bigs.train(
            path, label=label, keys=keys, auto=auto, store=store, threads=threads, memory=memory
        )
    model.save(output)
    assert model.summary is not None
    say_summary(model.summary, as_json)
    current_progress.get().info(f"Wrote the model to {output}.")
    if not as_json and model._trained.form != "custom":
        say_leading_terms(explanation_of(model._trained, LEADING_TERMS), str(output))


@click.command("predict")
@_model
@_path
@click.option("--probabilities", is_flag=True, help="Add a column p(CLASS) for each class.")
@options.output("Write to this file, and not to standard output.")
@options.keys("a parser key")
@_code
def predict(
    model: Path,
    path: Path,
    probabilities: bool,
    output: Path | None,
    keys: tuple[str, ...],
    code: Path | None,
) -> None:
    """Print a prediction for each row of a file, as CSV.

    Columns are matched to the model's by name. The label column may be absent. PATH may be a folder, or - for
    standard input.

    \b
    Example:
      bigs predict iris.model datasets/iris.csv --probabilities
    """
    from bigs.api.model import write_predictions

    to = options.destination(output)
    check_writable(to, model, path)
    write_predictions(model, code, path, keys, to, probabilities)


@click.command("evaluate")
@_model
@_path
@options.keys("a parser key")
@_code
@options.as_json
def evaluate(model: Path, path: Path, keys: tuple[str, ...], code: Path | None, as_json: bool) -> None:
    """Print a model's metrics on a labelled file.

    The file is read as predict reads it.

    \b
    Example:
      bigs evaluate iris.model datasets/iris.csv
    """
    from bigs.cli.summary import say_summary

    say_summary(bigs.Model.load(model, code=code).evaluate(path, keys=keys), as_json)


@click.command("explain")
@_model
@options.as_json
def explain(model: Path, as_json: bool) -> None:
    """Print a model's coefficients, with their standard errors.

    The model must have been trained with standardErrors. Each coefficient has a p-value and a 95% interval,
    and under a log or logistic link a rate or odds ratio.

    \b
    Example:
      bigs explain frequency.model
    """
    from bigs.api.explanation import explanation_of
    from bigs.api.model import read_model
    from bigs.cli.explanation import say_explanation

    say_explanation(explanation_of(read_model(model)), as_json)
