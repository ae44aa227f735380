"""The keys that ask for curves and pairs, resolved against a table's terms."""

from collections.abc import Sequence
from dataclasses import dataclass

from bigs.errors import SettingError, did_you_mean
from bigs.fit.packing import serializable
from bigs.fit.spec import Spec
from bigs.model.terms.plain import Calendar, Indexed, Number, Term, Words
from bigs.wording import abridged


@serializable
@dataclass(frozen=True)
class TermRequest:
    """Terms are named by their titles."""

    curves: tuple[str, ...]
    required_curves: tuple[str, ...]
    pairs: tuple[tuple[str, str], ...]
    finds_pairs: bool
    increasing: tuple[str, ...]
    decreasing: tuple[str, ...]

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
        return TermRequest(
            every + required, required, pairs, is_automatic(options.pairs), increasing, decreasing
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


def _pair(text: str, terms: Sequence[Term]) -> tuple[str, str]:
    """A column's own name may have a star in it."""
    splits = [(text[:at], text[at + 1 :]) for at, character in enumerate(text) if character == "*"]
    if not splits:
        raise SettingError(
            f'pairs takes two columns with a star between them, such as lat*long, not "{text}".'
        )
    names = next((own for own in splits if all(_matching(name, terms) for name in own)), splits[0])
    first, second = (_term("pairs", name, terms) for name in names)
    if first is second or isinstance(first, Words) or isinstance(second, Words):
        raise SettingError(f'a pair is of two different columns, neither of them text, and "{text}" is not.')
    return first.title, second.title
