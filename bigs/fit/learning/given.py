"""Learning anew the penalties of an earlier model's terms, whose knots, bands and edited cells stay as they are."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bigs.fit.learning.axes import AxisSampler
from bigs.fit.learning.effects import Effect
from bigs.fit.learning.fit import AdditiveFit
from bigs.fit.learning.future import Future
from bigs.fit.learning.learned import LearnedTerm, learned_term
from bigs.fit.learning.mains import main_axis, main_effect
from bigs.fit.learning.pairs import PairSearch
from bigs.fit.learning.request import TermRequest
from bigs.kernels.layout import Doubles
from bigs.model.terms.grids import Grid
from bigs.model.terms.term import Term
from bigs.model.trained import TrainedModel

_ROUNDS = 3
_IDLE_PENALTY, _LEVEL_PENALTY = 1e6, 1e-6
"""Over the mean curvature: one that leaves a term no effect, and one that leaves it free."""


def refitted(
    fit: AdditiveFit, sampler: AxisSampler, request: TermRequest, future: Future | None
) -> list[LearnedTerm]:
    """One for each given term. Only the time gets new knots, since the rows are of another span."""
    given = request.given or ()
    curves = tuple(term.title for term in given if isinstance(term, Grid) and len(term.axes) == 1)
    request = replace(request, curves=curves, required_curves=(), bands={}, lines=())
    time = None if future is None or request.is_edited else future.time
    months = next(
        (
            sampler.given(term.axes[0])
            for term in given
            if isinstance(term, Grid) and term.title == f"{request.time}:month"
        ),
        None,
    )
    effects: dict[str, Effect] = {}
    for term in given:
        if isinstance(term, Grid) and len(term.axes) > 1:
            continue
        is_kept = isinstance(term, Grid) and (term.sources[0] != time or term.axes[0].is_banded)
        axis = (
            sampler.given(term.axes[0])
            if isinstance(term, Grid) and is_kept
            else main_axis(sampler, term.sources[0], request)
        )
        if axis:
            effects[term.title] = main_effect(fit, axis, request, months)
    fit.begin(list(effects.values()))
    for _ in range(_ROUNDS):
        fit.refine()
    search = PairSearch(fit, sampler, replace(request, time=None))
    for term in given:
        if isinstance(term, Grid) and len(term.axes) > 1:
            axes = [
                search.axis(axis.source)
                if axis.source == time and not axis.is_banded
                else sampler.given(axis)
                for axis in term.axes
            ]
            if all(axes):
                effects[term.title] = search.add_on([axis for axis in axes if axis])
    for last in range(_ROUNDS, 0, -1):
        fit.refine(is_last=last == 1)
    fit.restore_weights()
    found = []
    for term in given:
        effect = effects.get(term.title)
        learned = effect and learned_term(fit, effect, request, future if time else None)
        if learned and isinstance(term, Grid) and not isinstance(learned.term, Grid):
            # Categories that were edited to have an effect for unseen ones.
            levels = list(term.axes[0].levels)
            weights = np.pad(learned.weights[levels], [(0, 1), (0, 0)])
            errors = None if learned.errors is None else np.append(learned.errors[levels], 0)
            learned = replace(learned, term=term, weights=weights, errors=errors)
        penalty = np.array([_IDLE_PENALTY * fit.curvatures.mean()])
        found.append(learned or LearnedTerm(term, None, penalty, np.zeros((term.width, fit.outputs))))
    return found


def anchored(model: TrainedModel) -> TrainedModel:
    """With the commonest other cell of each edited term held too. Or the others could move, and undo the edit."""
    assert model.edited is not None
    is_held = model.edited.copy()
    shares = model.profile.means if model.profile else np.zeros(model.features.width)
    for _, at in model.features.placed:
        if model.edited[at].any():
            is_held[at.start + np.where(model.edited[at], -1, shares[at]).argmax()] = True
    return replace(model, edited=is_held)


def held_weights(model: TrainedModel, terms: Sequence[Term]) -> tuple[NDArray[np.bool_], Doubles]:
    """For the features of the refitted terms: whether each was edited, and its weight if so."""
    assert model.edited is not None
    places = {term.title: at for term, at in model.features.placed}
    masks, weights = [np.zeros(0, np.bool_)], [np.zeros(0)]
    for term in terms:
        at = places.get(term.title, slice(0))
        is_edited = model.edited[at].any()
        masks.append(model.edited[at] if is_edited else np.zeros(term.width, np.bool_))
        weights.append(model.weights[0, at] * masks[-1] if is_edited else np.zeros(term.width))
    return np.concatenate(masks), np.concatenate(weights)


def around_held(learned: LearnedTerm, is_held: NDArray[np.bool_], curvature: float) -> LearnedTerm:
    """With shapes that are 0 in the held cells. The others can move together, since a held cell fixes the level."""
    if learned.shapes is None or not is_held.any():
        return learned
    free = learned.shapes[~is_held]
    if not len(free):
        return replace(learned, shapes=None, penalties=np.ones(1), is_bounded=False)
    variances, turned = np.linalg.eigh(free / learned.penalties @ free.T + 1 / (_LEVEL_PENALTY * curvature))
    kept = variances > 1e-12 * variances.max()
    shapes = np.zeros((len(is_held), kept.sum()))
    shapes[~is_held] = turned[:, kept] * len(free) ** 0.5
    return replace(learned, shapes=shapes, penalties=len(free) / variances[kept], is_bounded=False)
