"""A built-in model as its SQL, ONNX and JSON share it: its formula, and how cells are spelled."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, product

import numpy as np

from bigs.data.booleans import boolean_spellings
from bigs.data.schema import MISSING_CATEGORY, Column, Schema
from bigs.errors import BigsError
from bigs.model.terms.plain import OneHot
from bigs.model.terms.term import Formula, Term
from bigs.model.trained import TrainedModel

INSTEAD = "Use the model format, and bigs predict."


def formula_of(model: TrainedModel) -> Formula:
    """Weights are rounded as the kernels round them."""
    weights = model.weights.astype(np.float32).astype(np.float64)
    if model.form == "centroids":
        # The nearest centroid w is the one with the greatest wᵀx − ½‖w‖².
        weights, bias = weights.T, -np.square(weights).sum(axis=1) / 2
    else:
        weights, bias = weights[:, :-1].T, model.weights[:, -1]
    threshold = model.features.scaling.threshold
    formula = Formula(bias, None if threshold is None else float(np.float32(threshold)))
    for weighted in model.features.weighted(weights, np.zeros(len(weights))):
        weighted.term.export(weighted, formula)
    return formula


def check_portable(model: TrainedModel, language: str) -> None:
    """Refuse a model that only bigs can run."""
    if model.form == "custom":
        raise BigsError(
            f"This model predicts through the Python code of {model.cost_function}, "
            f"which {language} cannot run. {INSTEAD}"
        )
    for term in chain.from_iterable(term.sources for term in model.features.terms):
        if term.is_hashed:
            name = model.schema.column(term.column).file_column
            what, key = "is text", f"If it holds categories, train with categorical: {name}."
            if term.kind != "text":
                what = f"has over {model.schema.max_categories:,} categories"
                key = "Or train with a greater maxCategories."
            raise BigsError(
                f'Column "{name}" {what}, and {language} cannot hash it as bigs does. '
                f"{INSTEAD} {key} Or train without the column: ignore: {name}"
            )


def missing_numbers(schema: Schema) -> list[float]:
    """Those, such as −200, that stand for a missing value."""
    numbers = []
    for mark in schema.missing:
        with suppress(ValueError):
            numbers.append(float(mark))
    return [number for number in numbers if not np.isnan(number)]


def with_float32(codes: list[float]) -> list[float]:
    """And each as a column of float32 holds it, which has no −999.9."""
    with np.errstate(over="ignore"):
        return list(dict.fromkeys([*codes, *np.array(codes, np.float32).tolist()]))


def missing_dates(column: Column, schema: Schema) -> list[float]:
    """The Unix seconds of those, such as 9999-12-31, that stand for a missing value. With no zone they are UTC."""
    dates = []
    for mark in schema.missing:
        with suppress(ValueError):
            dates.append(
                datetime.fromisoformat(
                    f"1970-01-01 {mark}" if column.is_time_of_day and ":" in mark else mark
                )
            )
        for time in () if column.is_time_of_day else ("", " %H:%M", " %H:%M:%S"):
            with suppress(ValueError, re.error):
                dates.append(datetime.strptime(mark, f"{column.date_format}{time}"))
    return sorted({date.replace(tzinfo=date.tzinfo or UTC).timestamp() for date in dates})


def without_zero_decimals(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def category_spellings(term: Term, schema: Schema, from_numbers: bool = True) -> dict[str, int]:
    """Each category's index, by its name and by the other spellings that the readers take for it.

    `from_numbers` adds those that stand for it only in a column of numbers.
    """
    assert isinstance(term, OneHot)
    indices = {category: index for index, category in enumerate(term.categories)}
    meanings = {"true": "true", "false": "false"} | boolean_spellings(term.categories)
    meanings |= {without_zero_decimals(mark): MISSING_CATEGORY for mark in schema.missing}
    found = indices | {
        variant: indices[meaning]
        for spelling, meaning in meanings.items()
        if meaning in indices
        for variant in _letter_cases(spelling)
    }
    for category, index in indices.items():
        found.setdefault(unicodedata.normalize("NFD", category), index)
        # A column of numbers has lost the zeros of 007 and 1.50, and may write 0.00001 with an exponent.
        if re.fullmatch(r"-?\d{1,15}(\.\d+)?", category):
            plain, short = np.format_float_positional(float(category), trim="-"), repr(float(category))
            if re.search(r"^0\d|\.\d*0$", category) and (from_numbers or plain.isdecimal()):
                found.setdefault(plain, index)
            if from_numbers and "e" in short:
                found = dict.fromkeys([short, re.sub(r"^(-?\d)e", r"\1.0e", short)], index) | found
    whole = [(text, index) for text, index in found.items() if re.fullmatch(r"-?\d+", text)]
    return found | {text + zeros: index for text, index in whole for zeros in (".0", ".00")}


def _letter_cases(text: str) -> list[str]:
    """All of them for a short word, and the usual ones for a long one."""
    if sum(map(str.isalpha, text)) > len("false"):
        return [text, text.lower(), text.upper(), text.title(), text.capitalize()]
    return list(map("".join, product(*(dict.fromkeys([c, c.lower(), c.upper()]) for c in text))))
