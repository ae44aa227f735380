"""From a sample to the terms of an additive model, each with its shapes and their penalties."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from bigs.data.schema import AS_CATEGORY
from bigs.fit.learning.axes import AxisSampler, SampledAxis
from bigs.fit.learning.effects import Component, Effect, diagonalised
from bigs.fit.learning.fit import AdditiveFit
from bigs.fit.learning.joint import FAINT
from bigs.fit.learning.pairs import PairSearch
from bigs.fit.learning.request import TermRequest
from bigs.fit.objective import Objective
from bigs.fit.packing import serializable
from bigs.fit.scans import Batch
from bigs.kernels.layout import Doubles
from bigs.model.loss import mean_of
from bigs.model.terms.grids import Grid
from bigs.model.terms.plain import Calendar, Number, Words
from bigs.model.terms.term import Axis, Term

_KNOTS, _MOST_DISCRETE, _MONOTONE_KNOTS = 48, 128, 32
_DENSE_LEVELS = 256
"""A column of more categories is fitted without a matrix."""
_CURVE_ROUNDS, _PAIR_ROUNDS = 4, 3
_WIGGLY_KNOTS = 8


@serializable
@dataclass(frozen=True, eq=False)
class LearnedTerm:
    term: Term
    shapes: Doubles | None
    """(features, coordinates). None where each feature is a coordinate."""
    penalties: Doubles
    """Of the mean cost: for each shape, or one for all the features at unit size."""
    weights: Doubles
    """(features, outputs), on the sample."""
    is_bounded: bool = False
    """Whether the shapes are steps that cannot be negative. The last is then that of a missing value."""
    errors: Doubles | None = None
    """For a curve, by feature."""


@serializable
@dataclass(frozen=True, eq=False)
class Learned:
    objective: int
    """Which of those offered."""
    terms: list[LearnedTerm]
    biases: Doubles
    curvature: float
    """The loss's mean."""
    errors: list[float]
    """If there was a choice, each objective's RMSE on left-out rows."""


def learn(
    objectives: Sequence[tuple[Objective, Doubles]],
    inputs: tuple[Term, ...],
    request: TermRequest,
    sample: Batch,
    rows: float,
    is_class: bool,
) -> Learned:
    """Each objective comes with the biases of its constant model. `rows` are the training rows."""
    sampler = AxisSampler(inputs, sample)
    # A number's reading as categories would undo its direction.
    idle = {name + AS_CATEGORY for name in request.increasing + request.decreasing}
    used = [term for term in inputs if not isinstance(term, Words) and term.title not in idle]
    axes = {term.title: _main_axis(sampler, term, request) for term in used}
    with ExitStack() as stack:

        def fitted(objective: Objective, biases: Doubles, without: Collection[str] = ()) -> AdditiveFit:
            loss, rule = objective.loss(len(biases)), stack.enter_context(objective.rule(len(biases)))
            fit = AdditiveFit(sample, loss, rule, biases, is_class, rows / len(sample))
            kept = [axis for title, axis in axes.items() if axis and title not in without]
            fit.begin([_main_effect(fit, axis, request) for axis in kept])
            for _ in range(_CURVE_ROUNDS):
                fit.refine()
            return fit

        fits = [fitted(*each) for each in objectives]
        errors = [_left_out_error(fit) for fit in fits] if len(fits) > 1 else []
        chosen = int(np.argmin(errors)) if errors else 0
        # A number whose categories matter more is a code, and its curve would only blur them.
        sizes = _sizes(fits[chosen])
        codes = {title for title, size in sizes.items() if size < sizes.get(title + AS_CATEGORY, 0)}
        codes -= {*request.required_curves, *(title for pair in request.pairs for title in pair)}
        fit = fitted(*objectives[chosen], codes) if codes else fits[chosen]
        _add_pairs(fit, sampler, inputs, request)
    terms = [term for effect in fit.effects if (term := _learned_term(fit, effect, request))]
    return Learned(chosen, terms, fit.biases, float(fit.curvatures.mean()), errors)


def _sizes(fit: AdditiveFit) -> dict[str, float]:
    """The mean absolute effect of each term."""
    return {e.titles[0]: float(e.axes[0].shares @ np.abs(e.table()).sum(axis=1)) for e in fit.effects}


def _main_axis(sampler: AxisSampler, term: Term, request: TermRequest) -> SampledAxis | None:
    if not isinstance(term, Number):
        return sampler.axis(term, term.width)
    if request.direction(term.title):
        return sampler.axis(term, _MONOTONE_KNOTS)
    return (
        sampler.axis(term, _KNOTS, _MOST_DISCRETE) if term.title in request.curves else sampler.axis(term, 2)
    )


def _main_effect(fit: AdditiveFit, axis: SampledAxis, request: TermRequest) -> Effect:
    """A curve is a line, plus a smooth wave, plus a random walk, plus noise at each value. Any may be idle."""
    term = axis.axis.source
    effect = Effect([axis], is_required=term.title in request.required_curves)
    if not isinstance(term, Number | Calendar) and axis.size > _DENSE_LEVELS:
        information = effect.sums(fit.curvatures[:, None])[:, 0]
        effect.components.append(Component("levels", None, information, np.zeros((axis.size, fit.outputs))))
        return effect
    priors = {"line": axis.line()} if isinstance(term, Number) else {}
    if not isinstance(term, Number | Calendar):
        priors["levels"] = np.eye(axis.size)[:, :-1]
    elif request.direction(term.title):
        priors = {"steps": _steps(axis), "missing": axis.last_cell()}
    elif isinstance(term, Calendar) or term.title in request.curves:
        (waves, roughness), knots = axis.waves, axis.size - 1
        for kind, power, is_offered in [
            ("wave", 1, knots > 2),
            ("walk", 0.5, knots > _WIGGLY_KNOTS),
            ("noise", 0, axis.is_discrete and knots > 3),
        ]:
            priors |= {kind: waves / roughness**power} if is_offered else {}
        priors["missing"] = axis.last_cell()
    gram = effect.gram(fit.curvatures)
    for kind, shapes in priors.items():
        effect.add_component(kind, shapes, shapes.T @ gram @ shapes, fit.outputs)
    return effect


def _steps(axis: SampledAxis) -> Doubles:
    """A rise of 1 from each knot to the next."""
    return axis.centred(np.tri(axis.size - 1, axis.size - 2, -1))


def _left_out_error(fit: AdditiveFit) -> float:
    z = fit.left_out_margins()
    rows = fit.sample.take(np.arange(len(z)))
    # There is a choice only if no label is negative, and the model's bounds will then stop at 0.
    squares = np.square(mean_of(z, fit.loss.link).clip(0) - rows.y)
    return float(np.nan_to_num(np.sqrt(np.average(squares, weights=rows.weights)), nan=np.inf))


def _add_pairs(
    fit: AdditiveFit, sampler: AxisSampler, inputs: tuple[Term, ...], request: TermRequest
) -> None:
    search, by_title = PairSearch(fit, sampler), {term.title: term for term in inputs}
    sizes = _sizes(fit)
    free = [by_title[title] for title in sorted(sizes, key=lambda title: -sizes[title])]
    free = [term for term in free if not request.direction(term.column)]
    for titles in request.pairs:
        search.add([by_title[title] for title in titles])
    changes = len(request.pairs)
    for _ in range(_PAIR_ROUNDS if request.pairs or request.finds_pairs else 0):
        changes += search.refine_grids() + (search.add_best(free) if request.finds_pairs else 0)
        if not changes:
            break
        fit.refine()
        changes = 0
    fit.prune()
    fit.refine(is_last=True)


def _learned_term(fit: AdditiveFit, effect: Effect, request: TermRequest) -> LearnedTerm | None:
    """None for one that has no effect. A variance v is a penalty of dispersion / (rows × v)."""
    (axis, *others), table = effect.axes, effect.table() + np.zeros(fit.outputs)
    source, noise = axis.axis.source, fit.dispersion / fit.growth / len(fit.z)
    if effect.is_required and effect.components and not effect.components[0].variance:
        first = effect.components[0]
        first.variance = 2 * FAINT * fit.dispersion / first.information[0]
    live = [component for component in effect.components if component.variance]
    if not live:
        return None
    if not others and isinstance(source, Number) and source.title not in request.curves:
        assert live[0].shapes is not None
        slope = live[0].coefficients * np.sign(live[0].shapes[-2, 0])
        return LearnedTerm(source, None, np.array([noise / live[0].variance]), slope)
    if not others and not isinstance(source, Number | Calendar):
        weights = np.zeros((source.width, fit.outputs))
        weights[list(axis.axis.levels)] = table[:-1]
        return LearnedTerm(source, None, np.array([noise / live[0].variance]), weights)
    grid, gram = Grid.of(*(along.axis for along in effect.axes)), effect.gram(fit.curvatures)
    errors = None if others else fit.errors_of(effect)
    if direction := request.direction(source.title) * (not others):
        last = axis.last_cell() if axis.shares[-1] > 0 else np.eye(axis.size)[:, -1:]
        variances = np.append(np.full(axis.size - 2, live[0].variance), live[-1].variance)
        return LearnedTerm(
            grid, np.hstack([direction * _steps(axis), last]), noise / variances, table, True, errors
        )
    priors = [
        component.shapes * component.variance**0.5 for component in live if component.shapes is not None
    ]
    faint = [
        component.variance * component.information * fit.growth / fit.dispersion < FAINT / 4
        for component in live
    ]
    spanning = np.hstack([prior[:, ~weak] for prior, weak in zip(priors, faint, strict=True)])
    information, shapes = diagonalised(spanning, spanning.T @ gram @ spanning)
    kept = information * fit.growth / fit.dispersion > FAINT
    if not kept.any():
        return None
    sizes = information[kept] / fit.curvatures.sum()
    learned = LearnedTerm(grid, shapes[:, kept] / np.sqrt(sizes), noise / sizes, table, errors=errors)
    is_line = not others and isinstance(source, Number) and live == effect.components[:1]
    return _between_its_ends(learned, axis.axis) if is_line else learned


def _between_its_ends(line: LearnedTerm, axis: Axis) -> LearnedTerm:
    assert line.shapes is not None and line.errors is not None
    cells, ends = [0, -2, -1], replace(axis, knots=(axis.knots[0], axis.knots[-1]))
    shapes, weights, errors = line.shapes[cells], line.weights[cells], line.errors[cells]
    return LearnedTerm(Grid.of(ends), shapes, line.penalties, weights, errors=errors)
