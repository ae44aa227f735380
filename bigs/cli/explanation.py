"""What a model learned, as text."""

from collections.abc import Iterator

from bigs.api.coefficients import CoefficientRow, StandardErrors
from bigs.api.explanation import Explanation
from bigs.cli.terminal import aligned, say, say_json
from bigs.model.inference import BIAS


def say_explanation(explanation: Explanation, as_json: bool) -> None:
    if as_json:
        say_json(explanation)
    else:
        say(_lines(explanation))


def _lines(explanation: Explanation) -> Iterator[str]:
    columns = {"label": explanation["label"], **explanation["roles"]}
    named = [f'{role} "{name}"' for role, name in columns.items() if name]
    yield from [", ".join([explanation["cost_function"], *named]), ""]
    rows, errors = explanation["coefficients"], explanation["standard_errors"]
    if rows is None or errors is None:
        yield "This model has no standard errors, and so no table of coefficients."
        yield "For a smooth loss, of a number or two classes, train with: --set standardErrors=robust"
        return
    yield from [*_table(rows, errors), "", _kind(errors)]
    yield from _how_to_read(errors, explanation["classes"], any(row["feature"] == BIAS for row in rows))
    if errors["caveats"]:
        yield from ["", *errors["caveats"]]


def _table(rows: list[CoefficientRow], errors: StandardErrors) -> list[str]:
    statistic, share = "t" if errors["degrees_of_freedom"] else "z", f"{errors['confidence']:.0%}"
    ratio = [f"{errors['ratio']} ratio"] if errors["ratio"] else []
    headings = ["feature", "estimate", "error", statistic, "p-value", f"{share} from", "to", *ratio]
    cells = [
        [
            row["feature"],
            _number(row["estimate"]),
            _number(row["standard_error"]),
            _number(row["statistic"], ".2f"),
            _p_value(row["p_value"]),
            _number(row["lower"]),
            _number(row["upper"]),
            *(_number(row["ratio"]) for _ in ratio),
        ]
        for row in rows
    ]
    return aligned([headings, *cells])


def _kind(errors: StandardErrors) -> str:
    if errors["kind"] == "clustered":
        return f"Standard errors are robust, and clustered in {errors['groups']:,} groups."
    if errors["kind"] == "robust":
        return "Standard errors are robust (HC0)."
    how = "an estimated" if errors["degrees_of_freedom"] else "an assumed"
    return f"Standard errors are classic, with {how} dispersion of {errors['dispersion']:.5g}."


def _how_to_read(errors: StandardErrors, classes: list[str] | None, has_bias: bool) -> Iterator[str]:
    if errors["ratio"]:
        what = f'the odds of "{classes[1]}"' if classes else "the prediction"
        yield f"A ratio is exp(estimate): one unit more of the feature multiplies {what} by it."
        if has_bias:
            yield f"That of {BIAS} is {what} with every feature at 0, before any exposure or offset."
    elif classes:
        yield f'A positive estimate favours "{classes[1]}".'
    if errors["references"]:
        yield f"Categories are compared with: {', '.join(errors['references'])}"
    if errors["aliased"]:
        yield f"Aliased, and so with no coefficient: {', '.join(errors['aliased'])}"


def _number(value: float | None, form: str = "#.5g") -> str:
    return "-" if value is None else format(value, form).removesuffix(".")


def _p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else _number(value, ".4f")
