"""Finding the columns that have a role, and reading their cells."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.data.readers.cells import as_categories, factorize, number_remedy, parse_numbers
from bigs.data.readers.options import ParserOptions
from bigs.data.readers.parsed import FLOAT32_MAX, FileInfo, ParsedRows, first_true
from bigs.data.roles import Roles
from bigs.data.schema import MISSING_CATEGORY, NumberForm, Schema, stable_hashes
from bigs.errors import BigsError, did_you_mean
from bigs.wording import quoted

_RANGES = {"weight": "0 or more", "offset": "within ±3.4e38", "exposure": "above 0"}


def given_roles(options: ParserOptions, info: FileInfo) -> Roles:
    columns = {}
    for role, reference in options.roles.columns().items():
        if info.is_indexed:
            raise options.error(role, f"{role} needs named columns, and {info.file} is {info.form}.")
        columns[role] = options.find_column(role, reference, info.names)
    return Roles(**columns)


def matched_roles(known: Roles, options: ParserOptions, info: FileInfo, owner: str) -> Roles:
    """The columns of this file that have the roles of a table or a model. A key names another column."""
    roles = replace(known, **given_roles(options, info).columns())
    for role, column in roles.columns().items():
        # Any model can be scored on weighted rows.
        if getattr(known, role) is None and (role, owner) != ("weight", "model"):
            raise options.error(role, f"The {owner} has no {role}, so leave that key out.")
        if column not in info.names:
            hint = did_you_mean(column, info.names) or f" If it has another name, set {role}."
            raise BigsError(f'{info.file} lacks the column "{column}", which is the {owner}\'s {role}.{hint}')
    return roles


def role_arrays(
    parsed: ParsedRows, roles: Roles, schema: Schema, options: ParserOptions
) -> dict[str, NDArray[Any]]:
    """By their names in `Records`."""
    return {
        f"{role}s": _groups(parsed, column, options)
        if role == "group"
        else _numbers(parsed, role, column, schema.forms.get(getattr(schema.roles, role)), options)
        for role, column in roles.columns().items()
    }


def _numbers(
    parsed: ParsedRows, role: str, column: str, form: NumberForm | None, options: ParserOptions
) -> NDArray[np.float64]:
    cells = parsed.column(column)
    series = parse_numbers(cells, options, parsed.decimal_comma, form)
    numbers: NDArray[np.float64] = series.to_numpy()
    is_valid = np.abs(numbers) <= FLOAT32_MAX
    if role != "offset":
        is_valid &= numbers > 0 if role == "exposure" else numbers >= 0
    is_in_range = is_valid.copy()
    if role == "weight" and options.weight_type == "counts":
        is_valid &= numbers == np.floor(numbers)
    # Blank rows that pad a file's end get no prediction.
    if is_valid[: len(parsed) - parsed.trailing_blanks].all():
        return numbers
    row = first_true(~is_valid)
    if series[row] is None:
        problem = f"{quoted(cells[row])} is not a number. {number_remedy(cells[row], column, parsed.info.is_in_memory)}"
    elif np.isnan(numbers[row]):
        problem = "is missing. Fill it in or remove the row."
    elif is_in_range[row]:
        problem = (
            f"{quoted(cells[row])} is no whole number, and so no count. Fix it, or set weightType: importance"
        )
    else:
        problem = f"{quoted(cells[row])} must be {_RANGES[role]}. Fix it or remove the row."
    raise parsed.error(row, f"the {role} {problem}", column)


def _groups(parsed: ParsedRows, column: str, options: ParserOptions) -> NDArray[np.uint64]:
    distinct, codes = factorize(parsed.column(column))
    names: Sequence[str] = as_categories(distinct, options).to_list()
    groups = stable_hashes(names).take(codes)
    if MISSING_CATEGORY in names:
        is_missing = np.array([name == MISSING_CATEGORY for name in names]).take(codes)
        if not options.finds_group:
            raise parsed.error(
                first_true(is_missing), "the group is missing. Fill it in or remove the row.", column
            )
        # A group that nobody asked for must not refuse the file, so such a row is a group of its own.
        groups[is_missing] = stable_hashes(f"\0{line}" for line in parsed.lines[is_missing].tolist())
    return groups
