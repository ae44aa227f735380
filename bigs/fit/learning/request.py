"""The keys that ask for curves and pairs, resolved against a table's terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from bigs.errors import SettingError, did_you_mean
from bigs.fit.cost_function import automatic_keys
from bigs.fit.packing import serializable
from bigs.fit.spec import Spec
from bigs.model.terms.plain import Calendar, Indexed, Number, Words
from bigs.model.terms.term import Term
from bigs.wording import abridged

_JOINT_CELLS, _MOST_CELLS = 2**9, 2**12
"""The usual size of a grid of three columns or more, and the greatest. Fitting takes the cube of its cells."""


@serializable
@dataclass(frozen=True)
class TermRequest:
    """Terms are named by their titles."""

    curves: tuple[str, ...]
    required_curves: tuple[str, ...]
    pairs: tuple[tuple[str, ...], ...]
    """Each is of two columns or more."""
    finds_pairs: bool
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]
    may_share_penalty: bool = False
    """Whether no term was asked for by name, and held-out rows may choose one penalty for all."""
    time: str | None = None
    """The column that orders the rows."""

    def direction(self, title: str) -> int:
        return (title in self.increasing) - (title in self.decreasing)

    @staticmethod
    def of(options: Spec, terms: Sequence[Term]) -> "TermRequest":
        named = {
            key: _listed(getattr(options, key)) for key in ("curves", "increasing", "decreasing", "pairs")
        }
        if isinstance(terms[0], Indexed) and (
            key := next((key for key, names in named.items() if names), None)
        ):
            raise SettingError(f"{key} needs named columns, and this table has indexed features. Remove it.")
        curves, increasing, decreasing = (
            tuple(_number(key, name, terms).title for name in named[key])
            for key in ("curves", "increasing", "decreasing")
        )
        if both := set(increasing) & set(decreasing):
            raise SettingError(f'"{min(both)}" is in both increasing and decreasing. Keep it in one.')
        pairs = tuple(
            {frozenset(pair): pair for pair in (_pair(text, terms) for text in named["pairs"])}.values()
        )
        monotone = {term.title for term in terms if term.column in increasing + decreasing}
        for pair in pairs:
            if held := monotone.intersection(pair):
                raise SettingError(
                    f'"{min(held)}" must be monotone, and so can join no pair. Remove {"*".join(pair)}.'
                )
        every = tuple(
            term.title for term in terms if isinstance(term, Number) and is_automatic(options.curves)
        )
        required = curves + increasing + decreasing
        may_share = not required and not pairs and "regularization" in automatic_keys(options.algorithm)
        return TermRequest(
            every + required, required, pairs, is_automatic(options.pairs), increasing, decreasing, may_share
        )


def is_automatic(names: Sequence[str]) -> bool:
    return any(name.lower() == "auto" for name in names)


def _listed(names: Sequence[str]) -> list[str]:
    return [name for name in names if name.lower() not in ("auto", "none")]


def with_calendars(terms: tuple[Term, ...], options: Spec) -> tuple[Term, ...]:
    """A date that has a curve also has its month, weekday and hour, unless it must be monotone."""
    request = TermRequest.of(options, terms + Calendar.of(terms))
    paired = {title for pair in request.pairs for title in pair}
    return terms + tuple(
        part
        for part in Calendar.of(terms)
        if (part.column in request.curves and not request.direction(part.column)) or part.title in paired
    )


def _matching(name: str, terms: Sequence[Term]) -> Term | None:
    alike = [term for term in terms if term.title.casefold() == name.strip().casefold()]
    return next((term for term in alike if term.title == name.strip()), alike[0] if alike else None)


def _term(key: str, name: str, terms: Sequence[Term]) -> Term:
    if term := _matching(name, terms):
        return term
    titles = [term.title for term in terms]
    hint = did_you_mean(name.strip(), titles) or f" The features are: {abridged(titles)}."
    raise SettingError(f'{key} names "{name.strip()}", which is no feature.{hint}')


def _number(key: str, name: str, terms: Sequence[Term]) -> Term:
    if not isinstance(term := _term(key, name, terms), Number):
        raise SettingError(
            f'{key} is for numbers and dates, and "{term.title}" is {term.kind}. Leave it out.'
        )
    return term


def cells_along(axes: int) -> int:
    """The knots or levels of each column, in a grid of three or more."""
    return max(round(math.pow(_JOINT_CELLS, 1 / axes)) - 1, 2)


def _split(text: str, terms: Sequence[Term]) -> list[str] | None:
    """Into the fewest names of terms, two at least. A column's own name may have a star in it."""
    splits = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "*"]
    splits = [(first, rest) for first, rest in splits if _matching(first, terms)]
    for first, rest in splits:
        if _matching(rest, terms):
            return [first, rest]
    return next(([first, *more] for first, rest in splits if (more := _split(rest, terms))), None)


def _pair(text: str, terms: Sequence[Term]) -> tuple[str, ...]:
    if "*" not in text:
        raise SettingError(
            f'pairs takes two columns with a star between them, such as lat*long, not "{text}".'
        )
    found = [_term("pairs", name, terms) for name in _split(text, terms) or text.split("*")]
    titles = tuple(term.title for term in found)
    if len(set(titles)) < len(titles) or any(isinstance(term, Words) for term in found):
        rule = "columns, neither" if len(found) == 2 else "columns or more, none"
        raise SettingError(f'a pair is of two different {rule} of them text, and "{text}" is not.')
    sizes = (term.width if isinstance(term, Calendar) else cells_along(len(found)) for term in found)
    if math.prod(size + 1 for size in sizes) > _MOST_CELLS:
        raise SettingError(f'"{text}" needs a table of over {_MOST_CELLS:,} cells. Name fewer columns in it.')
    return titles
