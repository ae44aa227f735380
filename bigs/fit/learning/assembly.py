"""From learned terms to a feature map, and to the basis in which all the rows are then fitted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bigs.fit.basis import Basis
from bigs.fit.cost_function import automatic_keys
from bigs.fit.learning.joint import strongest
from bigs.fit.learning.learned import LearnedTerm
from bigs.fit.learning.tfidf import weighted_words
from bigs.fit.problem import Problem
from bigs.fit.spec import MOST_CORE
from bigs.kernels.layout import Doubles, Singles
from bigs.model.terms.feature_map import FeatureMap
from bigs.model.terms.plain import Number, Words
from bigs.model.terms.scaling import Scaling
from bigs.model.terms.term import Term

_FEW = 200


def derived_features(
    problem: Problem[Any], learned: Sequence[LearnedTerm] | None, word_counts: Doubles | None
) -> FeatureMap:
    """Not yet scaled."""
    plain = problem.view.features.unscaled()
    if learned is None and word_counts is None:
        return plain
    terms: list[Term] = list(plain.terms)
    if learned is not None:
        terms = [each.term for each in learned] + [term for term in terms if isinstance(term, Words)]
    idf = None
    if word_counts is not None:
        texts, idf = weighted_words(
            plain, word_counts, problem.stats.rows, problem.view.weight_scale, problem.outputs
        )
        terms = [texts[term.title] if isinstance(term, Words) else term for term in terms]
    return FeatureMap(tuple(terms), Scaling.identity(sum(term.width for term in terms)), plain.terms, idf)


def basis_of(
    problem: Problem[Any],
    learned: Sequence[LearnedTerm],
    biases: Doubles,
    curvature: float,
    is_held: NDArray[np.bool_],
) -> tuple[Basis, Doubles]:
    """With the sample's weights. Under `regularization: auto`, every term but a text has a penalty of its own."""
    is_automatic = "regularization" in automatic_keys(problem.options.algorithm)
    weights, is_shared = np.zeros((problem.outputs, problem.width + 1)), np.zeros(problem.width, np.bool_)
    weights[:, -1], is_shared[problem.active] = biases, True
    is_shared &= ~is_held
    blocks, bounds, singles = [], [np.empty(0, np.bool_)], [np.empty(0, np.int64)]
    of_blocks, of_singles = [np.empty(0)], []
    for each, first in zip(learned, problem.view.features.starts.tolist(), strict=False):
        features, unit = slice(first, first + each.term.width), _unit(problem, each.term, first)
        weights[:, features] = each.weights.T / unit**0.5
        if each.shapes is not None:
            blocks.append((first, each.shapes))
            of_blocks.append(each.penalties)
            bounds.append(np.arange(len(each.penalties)) < each.is_bounded * (len(each.penalties) - 1))
        elif is_automatic and len(each.penalties):
            singles.append(first + np.flatnonzero(is_shared[features]))
            of_singles.append(np.full(len(singles[-1]), each.penalties[0] * unit))
        is_shared[features] &= each.shapes is None and not (is_automatic and len(each.penalties))
    singles.append(np.flatnonzero(is_shared))
    penalties = np.concatenate([*of_blocks, *of_singles])
    basis = Basis(problem.width, np.concatenate(singles), blocks, penalties, np.concatenate(bounds))
    return replace(basis, is_core=_core(problem, basis, curvature)), weights


def _unit(problem: Problem[Any], term: Term, first: int) -> float:
    """A line was learned at unit size, and its feature has this mean square."""
    if not isinstance(term, Number):
        return 1.0
    return float(problem.mean_squares[np.searchsorted(problem.stats.moments.features, first)]) or 1.0


def _core(problem: Problem[Any], basis: Basis, curvature: float) -> NDArray[np.bool_] | None:
    """The coordinates on which the rows outweigh the penalty most."""
    features, sizes = problem.view.features, np.zeros(problem.width)
    sizes[problem.stats.moments.features] = problem.mean_squares
    sizes *= np.repeat([not isinstance(term, Words) for term in features.terms], np.diff(features.starts))
    penalties = np.pad(basis.penalties, (0, basis.size - len(basis.penalties)), constant_values=1e-4)
    signals = curvature * np.append(np.ones(basis.shapes), sizes[basis.singles]) / penalties
    signals[np.flatnonzero(basis.is_bounded)] = np.inf
    most = int(MOST_CORE / problem.outputs ** (1 / 3))
    is_core = strongest(signals, most) if basis.size > _FEW else np.ones(basis.size, np.bool_)
    return None if is_core.all() else is_core


def errors_of(problem: Problem[Any], learned: Sequence[LearnedTerm]) -> Singles:
    features = problem.view.features
    errors = np.zeros(features.width, np.float32)
    for each, first in zip(learned, features.starts.tolist(), strict=False):
        if each.errors is not None:
            errors[first : first + each.term.width] = each.errors / _unit(problem, each.term, first) ** 0.5
    return np.nan_to_num(errors)
