"""The names of features as people know them: a category as it is spelled, and a word in place of its slot."""

from collections.abc import Sequence

import numpy as np

from bigs.data.schema import Schema
from bigs.data.vocabulary import Vocabulary
from bigs.kernels.layout import Integers
from bigs.model.terms.plain import Calendar, OneHot, SparseTerm, Term


def level_names(schema: Schema, term: Term, features: Sequence[int]) -> list[str]:
    """Of some features of a term of categories or words, without the column's name. `#SLOT` if none was kept."""
    if isinstance(term, OneHot | Calendar):
        return [term.categories[feature] for feature in features]
    numbers = [term.name(feature).removeprefix(term.column) for feature in features]
    if not term.is_hashed:
        return numbers
    assert isinstance(term, SparseTerm)
    vocabulary, places = named_features(schema, term, np.array(features, np.int64))
    return [
        number if at < 0 else vocabulary.names[at].decode()
        for number, at in zip(numbers, places, strict=True)
    ]


def named_features(schema: Schema, term: SparseTerm, features: Integers) -> tuple[Vocabulary, Integers]:
    """The vocabulary of the term's column, and each feature's index in it, or −1."""
    vocabulary = next(column for column in schema.columns if column.name == term.column).vocabulary
    return vocabulary, vocabulary.find(term.feature_slots()[features], term.slots)
