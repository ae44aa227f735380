"""The names of features as people know them: a category as it is spelled, and a word in place of its slot."""

from collections.abc import Sequence

from bigs.features.terms import Calendar, OneHot, Term
from bigs.table.schema import Schema


def level_names(schema: Schema, term: Term, features: Sequence[int]) -> list[str]:
    """Of some features of a term of categories or words, without the column's name."""
    if isinstance(term, OneHot | Calendar):
        return [term.categories[feature] for feature in features]
    return [term.name(feature).removeprefix(term.column) for feature in features]
