"""The keys of a parser file."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

from bigs.data.roles import Roles
from bigs.data.schema import Schema
from bigs.errors import BigsError, did_you_mean
from bigs.parameters import Configurable, Entry, parameter
from bigs.wording import abridged

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}
NO_SEPARATOR = "\x1f"
_SPELLINGS = {
    "separator": SEPARATORS | {"\\t": "\t", "whitespace": " ", "none": NO_SEPARATOR},
    "decimal": {".": "point", ",": "comma", "dot": "point"},
    "quote": {"none": ""},
}


class FileParser:
    """A file format that the `parser` key can name."""


class AnnotatedCSVFileParser(FileParser):
    """Text with a row per line and a separator between its cells."""


class LibsvmFileParser(FileParser):
    """Text with a label and `index:value` pairs on each line."""


class ParquetFileParser(FileParser):
    """Apache Parquet."""


_PARSERS = {parser.__name__: parser for parser in FileParser.__subclasses__()}


class ParserOptions(Configurable):
    """How to read a file. What is left out is detected."""

    parser: str | None = parameter(
        None, "AnnotatedCSVFileParser, LibsvmFileParser or ParquetFileParser. Default: detected."
    )
    label: str | None = parameter(
        None,
        "The label column's name, its number from 1, or none. Default: the last column that has no role.",
    )
    label_type: Literal["class", "number", "auto"] | None = parameter(
        None,
        "What the label is. Default: text, or at most 20 distinct whole numbers, is a class. "
        "With auto or an exposure, those that start at 0 and thin out are a count.",
    )
    rename_labels: tuple[str, ...] = parameter((), "Labels to respell, as pairs: old -> new.")
    unlabelled: Literal["skip", "refuse"] = parameter(
        "skip", "Rows with no label are left out and counted in a warning, or are refused."
    )
    sheet: str | None = parameter(
        None, "A workbook's sheet, by name or number from 1. Default: the only one that has cells."
    )
    columns: tuple[str, ...] = parameter((), "Names for a file with no header. Default: their numbers.")
    ignore: tuple[str, ...] = parameter(
        (), "Columns to leave out, by name or number. auto adds those that are row ids."
    )
    categorical: tuple[str, ...] = parameter(
        (), "Columns to read as categories, even if they hold numbers. auto adds those that look like codes."
    )
    text: tuple[str, ...] = parameter((), "Columns to read as free text, whose words are counted.")
    ngrams: int | None = parameter(
        None,
        "The longest run of words that is a feature. Default: 1, or what the table or model has.",
        at_least=1,
        at_most=3,
    )
    weight: str | None = parameter(None, "A column of row weights, 0 or more. Weight 2 is the row twice.")
    weight_type: Literal["counts", "importance", "auto"] = parameter(
        "auto",
        "With counts, a row stands for so many rows. With importance, only the weights' ratios matter. "
        "auto is counts where the rows are the cells of a contingency table.",
    )
    offset: str | None = parameter(None, "A column that is added to z, with no weight of its own.")
    exposure: str | None = parameter(
        None,
        "A positive column, such as time at risk, that the prediction is in proportion to. For a log link.",
    )
    group: str | None = parameter(
        None,
        "A column whose rows of one value stay on one side of every split, or none. "
        "auto takes an identifier that fixes the label.",
    )
    time: tuple[str, ...] = parameter(
        (),
        "The column that orders the rows, a list such as year, month, day, or none. auto finds it. "
        "If it is also ignored, it splits the rows and is no feature.",
    )
    max_categories: int | None = parameter(
        None,
        "The most categories of a column that each get a feature. A column with more is hashed. "
        "Default: 1,000, or what the table has when appending.",
        at_least=1,
    )
    separator: str | None = parameter(
        None,
        "Between cells: comma, semicolon, tab, pipe, space, none or any one character. Default: detected.",
    )
    decimal: Literal["point", "comma"] | None = parameter(
        None, "The decimal mark. Giving it also allows thousands separators. Default: detected."
    )
    quote: str | None = parameter(
        None, 'The character that encloses cells, or none. Default: ", or what the table or model has.'
    )
    header: bool | None = parameter(None, "Whether the first row names the columns. Default: detected.")
    skip_rows: int = parameter(0, "Lines to skip at the top of each file.", at_least=0)
    skip_footer: int | None = parameter(
        None,
        "Lines to skip at the end of each file. Default: footnotes and a last row of totals. 0 skips none.",
        at_least=0,
    )
    unreadable: Literal["refuse", "missing"] = parameter(
        "refuse",
        "A cell that does not fit its column's kind is refused, or is missing and counted in a warning.",
    )
    missing: tuple[str, ...] = parameter(
        (), "Further spellings of a missing value, in any column. A table and its models remember them."
    )
    date_format: str | None = parameter(None, "How dates are written, such as %d/%m/%Y. Default: detected.")
    encoding: str = parameter("utf-8", "The text encoding, such as cp1252 or utf-16.")
    shuffle: bool = parameter(True, "Make each partition a random sample. false keeps the file's order.")
    seed: int = parameter(0, "The seed of the shuffle.", at_least=0)

    _title = "The parser"
    _entries: dict[str, Entry]
    _known: Schema | None = None

    @classmethod
    def configured(cls, entries: Iterable[Entry]) -> Self:
        latest = {entry.key: entry for entry in entries}
        options = super().configured(
            replace(entry, value=_SPELLINGS.get(key, {}).get(entry.text.lower(), entry.value))
            for key, entry in latest.items()
        )
        options._entries = latest
        options._check()
        return options

    def _check(self) -> None:
        if self.parser is not None and self.file_parser is None:
            raise self.error("parser", f'parser must be one of {", ".join(_PARSERS)}, not "{self.parser}".')
        if self.separator is not None and not _is_mark(self.separator):
            raise self.error(
                "separator", f"separator must be {', '.join(SEPARATORS)} or one ASCII character."
            )
        if self.quote and not _is_mark(self.quote):
            raise self.error("quote", "quote must be none or one ASCII character.")
        if self.separator == self.quote_mark:
            raise self.error("separator", "separator and quote must differ.")
        for pair in self.rename_labels:
            if not all(side.strip() for side in pair.partition("->")):
                raise self.error(
                    "renameLabels", f'renameLabels takes pairs such as old -> new, not "{pair}".'
                )
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            message = f'"{self.encoding}" is no known encoding. Usual ones are utf-8, cp1252 and utf-16.'
            raise self.error("encoding", message) from None

    def remembering(self, schema: Schema) -> Self:
        """For reading more cells as those of a table or a model were read."""
        options = copy.copy(self)
        options.missing, options._known = tuple(dict.fromkeys(schema.missing + self.missing)), schema
        if "unreadable" not in self._entries:
            options.unreadable = schema.unreadable
        if "weightType" not in self._entries:
            options.weight_type = schema.weight_type
        return options

    def changed(self, **values: Any) -> Self:
        options = copy.copy(self)
        for name, value in values.items():
            setattr(options, name, value)
        return options

    @property
    def known(self) -> Schema | None:
        """The schema that is remembered."""
        return self._known

    @property
    def has_thousands(self) -> bool:
        return self.decimal is not None or (self._known is not None and self._known.has_thousands)

    @property
    def file_parser(self) -> type[FileParser] | None:
        return _PARSERS.get((self.parser or "").removeprefix("bigs.modules.data."))

    @property
    def quote_mark(self) -> str:
        """Empty when cells are never quoted."""
        return '"' if self.quote is None else self.quote

    @property
    def has_label(self) -> bool:
        return (self.label or "").lower() != "none"

    @property
    def is_label_typed(self) -> bool:
        return self.label_type in ("class", "number")

    @property
    def finds_counts(self) -> bool:
        return self.label_type == "auto" or (self.label_type is None and self.roles.exposure is not None)

    @property
    def finds_group(self) -> bool:
        return (self.group or "").lower() == "auto"

    @property
    def finds_time(self) -> bool:
        return [text.lower() for text in self.time] == ["auto"]

    @property
    def time_columns(self) -> tuple[str, ...]:
        """As they were written."""
        return () if [text.lower() for text in self.time] in (["auto"], ["none"]) else self.time

    @property
    def roles(self) -> Roles:
        """As they were written. A role that is none, or is yet to be found, has no column."""
        written = {role: getattr(self, role) for role in vars(Roles())}
        if self.finds_group:
            del written["group"]
        return Roles(**{role: text for role, text in written.items() if text and text.lower() != "none"})

    @property
    def renames(self) -> dict[str, str]:
        pairs = (pair.partition("->") for pair in self.rename_labels)
        return {old.strip(): new.strip() for old, _, new in pairs}

    def error(self, key: str, message: str) -> BigsError:
        return self._entries[key].error(message)

    def find_column(self, key: str, reference: str, names: Sequence[str]) -> str:
        """The column that the value of `key` refers to."""
        if (name := find_name(reference, names)) is not None:
            return name
        hint = did_you_mean(reference, names) or f" The columns are: {abridged(names)}."
        raise self.error(key, f'{key} names "{reference}", but there is no such column.{hint}')


def find_name(reference: str, names: Sequence[str]) -> str | None:
    """By name, in any letter case, or by number from 1."""
    if reference in names:
        return reference
    alike = [name for name in names if name.casefold() == reference.casefold()]
    if len(alike) == 1:
        return alike[0]
    if reference.isdecimal() and 1 <= int(reference) <= len(names):
        return names[int(reference) - 1]
    return None


def _is_mark(text: str) -> bool:
    return len(text) == 1 and text.isascii() and text not in "\r\n"
