"""A linear model's margin as a bias plus a centred contribution from each column and each set of columns."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from bigs.data.csr import densify, row_count
from bigs.errors import BigsError
from bigs.kernels.layout import Doubles, Integers, MixedRows, Rows, Singles
from bigs.model.terms.derivation import PlainLayout
from bigs.model.terms.description import Part, TrainingFacts
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import ALL_FEATURES, Number
from bigs.model.terms.term import Outputs, Term, WeightedTerm
from bigs.model.trained import TrainedModel

MOST_INDEXED_TERMS = 1_000
"""Past so many, a LIBSVM file's features are one term together."""
_CORRELATED, _LEAST_ROWS = 0.8, 30
"""The usual sign of collinearity, and the rows from which chance all but never gives it."""
_MOST_COMPARED = 500
"""The work grows with its square, and less important columns are seldom reasons."""


def require_contributions(model: TrainedModel) -> None:
    if model.form == "centroids":
        raise BigsError(
            "A k-means model has no contributions to give for a row. Use predict for each row's cluster, "
            "and explain without data for what sets the clusters apart."
        )
    if model.form == "custom":
        raise BigsError(
            f"{model.cost_function} predicts through its own methods, so its predictions cannot be split "
            "into contributions. Use predict for the predictions alone."
        )


def has_indexed_terms(features: FeatureMap) -> bool:
    return features.is_indexed and features.width <= MOST_INDEXED_TERMS


def numbers_in(features: FeatureMap, rows: Rows) -> Singles:
    """The columns of the `Number` terms, or the indexed features if each is a term."""
    if has_indexed_terms(features):
        return densify(rows, features.width)
    if isinstance(rows, MixedRows):
        return rows.numbers
    return rows if isinstance(rows, np.ndarray) else np.empty((row_count(rows), 0), np.float32)


def name_of(*sources: Term) -> str:
    """Of the term that they belong to. A date's month, weekday and hour belong to the date."""
    return "*".join(dict.fromkeys(source.column or ALL_FEATURES for source in sources))


class Contributions:
    def __init__(self, model: TrainedModel) -> None:
        self.model, features, profile = model, model.features, model.profile
        self._weights = model.weights[:, :-1].T
        self._means = (profile.means if profile else features.scaling.everywhere[2]).astype(np.float64)
        self.biases: Doubles = model.weights[:, -1] + self._means @ self._weights
        if has_indexed_terms(features):
            names = features.terms[0].names(None, np.arange(features.width))
            features = replace(features, terms=tuple(Number(name, 0.0) for name in names))
        self._features, self.plain_terms = features, features.plain_terms

    @cached_property
    def parts(self) -> dict[str, list[WeightedTerm]]:
        """By name: the columns in the file's order, and then the pairs."""
        errors = self.model.profile.errors if self.model.profile else None
        parts: dict[str, list[WeightedTerm]] = {name_of(term): [] for term in self._features.plain_terms}
        # A date's hour with x, and x with its month, are one term.
        names: dict[frozenset[str], str] = {}
        for weighted in self._features.weighted(self._weights, self._means, errors):
            for part in weighted.term.separated(weighted):
                columns = frozenset(source.column for source in part.term.sources)
                name = names.setdefault(columns, name_of(*part.term.sources))
                parts.setdefault(name, []).append(part)
        return {name: found for name, found in parts.items() if found}

    @cached_property
    def names(self) -> list[str]:
        return list(self.parts)

    def columns(self, name: str) -> list[str]:
        """Those that a term reads."""
        return list(dict.fromkeys(source.column for source in self.parts[name][0].term.sources))

    def outputs(self, scaled: Rows) -> Outputs:
        """The one that each row's contributions add to."""
        return 0 if len(self.biases) == 1 else self.model.multiplier.margins(scaled).argmax(axis=1)

    def together(self, sample: Singles, importances: Doubles) -> Integers | None:
        """`Profile.together`, from the contributions of some rows. Each of a set moves with all the others."""
        places = {term.column: at for at, term in reversed(list(enumerate(self.plain_terms)))}
        columns = [self.columns(name) for name in self.names]
        if sample.shape[1] < _LEAST_ROWS:
            return None
        is_varied = np.isfinite(sample).all(axis=1) & (sample.max(axis=1) > sample.min(axis=1))
        order = np.argsort(-importances, kind="stable").tolist()
        alone = [at for at in order if len(columns[at]) == 1 and is_varied[at]][:_MOST_COMPARED]
        if len(alone) < 2:
            return None
        is_close = np.abs(np.corrcoef(sample[alone])) >= _CORRELATED
        sets: list[list[int]] = []
        for at in range(len(alone)):
            if found := next((members for members in sets if is_close[at, members].all()), None):
                found.append(at)
            else:
                sets.append([at])
        terms = [places[columns[at][0]] for at in alone]
        links = [(terms[member], terms[leader]) for leader, *others in sets for member in others]
        return np.array(links, np.int64) if links else None

    def of(self, rows: Rows, scaled: Rows | None = None) -> tuple[Doubles, Doubles]:
        """From rows of the plain terms: the contributions (terms, rows), and each row's bias.

        With more than two classes, they are those of the predicted one.
        """
        scaled = self.model.features.apply(rows) if scaled is None else scaled
        count, is_single, outputs = row_count(rows), len(self.biases) == 1, self.outputs(scaled)
        values, line_places = np.zeros((len(self.names), count)), {}
        for place, parts in enumerate(self.parts.values()):
            for part in parts:
                if part.term.storage == "numbers":
                    line_places[part.first] = place
                    continue
                readings = [
                    scaled if source.storage == "entries" else self._layout.reading(rows, source)
                    for source in part.term.sources
                ]
                values[place] += part.values(readings, outputs)
        # The lines go as one matrix: a wide table has thousands.
        lines = sorted(line_places)
        centred = numbers_in(self.model.features, scaled).T - self._means[lines, None]
        weights = self._weights[lines] if is_single else self._weights[lines][:, outputs]
        values[[line_places[line] for line in lines]] += centred * weights
        return values, np.broadcast_to(self.biases[outputs], count)

    def largest_weight(self, name: str) -> float:
        return max(float(np.abs(part.weights).max()) for part in self.parts[name])

    def described(self, name: str) -> list[Part]:
        """Each of the term's columns, and then what they do together."""
        by_source: dict[str, list[WeightedTerm]] = defaultdict(list)
        joint: list[WeightedTerm] = []
        for part in self.parts[name]:
            (by_source[part.term.title] if len(part.term.sources) == 1 else joint).append(part)
        alone = [by_source[title] for title in sorted(by_source, key=self._layout.firsts.__getitem__)]
        terms = [parts[0].term.sources[0] for parts in alone] + [part.term for part in joint]
        groups = alone + [[part] for part in joint]
        return [term.describe(parts, self._facts(term)) for term, parts in zip(terms, groups, strict=True)]

    @cached_property
    def _layout(self) -> PlainLayout:
        return PlainLayout(self._features.plain_terms)

    def _facts(self, term: Term) -> TrainingFacts:
        model, profile, quantiles = self.model, self.model.profile, None
        if term.storage == "numbers" and profile and profile.quantiles is not None:
            quantiles = profile.quantiles[self._layout.columns[term.title]].astype(np.float64)
            quantiles = None if np.isnan(quantiles[0]) else quantiles
        errors = (
            dict(zip(model.inference.features, model.inference.errors, strict=True))
            if model.inference
            else {}
        )
        idf = self._features.idf_of(term)
        return TrainingFacts(model.schema, profile is not None, quantiles, errors.get(term.title), idf)
