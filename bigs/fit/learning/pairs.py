"""Finding the pairs of columns that matter, from two-way sums of the residuals (after Lou et al., 2013)."""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np

from bigs import kernels
from bigs.fit.learning.axes import AxisSampler, SampledAxis
from bigs.fit.learning.effects import Effect, JointEffect, likeliest_ratio
from bigs.fit.learning.fit import AdditiveFit
from bigs.fit.learning.request import TermRequest, cells_along
from bigs.kernels.layout import Doubles
from bigs.model.terms.term import Term

_KNOTS, _MOST_DISCRETE, _FINE_KNOTS = 12, 24, 32
_BANDED_LEVELS = 8
"""A model of bands is to be read as a table, so its pairs are small."""
_TIMED_LEVELS, _CROWDED = 64, 1.25
_SCREENED_SUMS = 3e8
"""The most pairs × rows × outputs that are looked at."""
_SCREENED_WAVES = 8
_SMOOTHNESS = (1, 2)
"""The powers of its roughness by which a shape's variance may fall: as a membrane's, or as a thin plate's."""
_MOST_PAIRS, _PAIRS_PER_ROUND = 60, 24
_BUSY = 0.3
"""A pair that uses more than this share of its shapes is tried on a finer grid."""


class PairSearch:
    def __init__(self, fit: AdditiveFit, sampler: AxisSampler, request: TermRequest) -> None:
        self._fit, self._sampler, self._time = fit, sampler, request.time
        self._most = _MOST_PAIRS if request.max_pairs is None else request.max_pairs
        self._levels = _BANDED_LEVELS if request.bands else _MOST_DISCRETE
        mains = {effect.titles[0]: effect.axes[0] for effect in fit.effects if effect.components}
        self._shaped = {
            title: (axis := mains.get(title)) and sampler.coarsened(axis, _BANDED_LEVELS)
            for title in request.shaped
        }
        """A column keeps its bands, or its smoothness, in a pair."""
        self._axes: dict[tuple[str, int], SampledAxis | None] = {}
        self._refined: set[tuple[str, ...]] = set()

    def add(self, terms: Sequence[Term]) -> None:
        """A term of two columns or more that was asked for. A constant column drops out of it."""
        varied = [term for term in terms if self.axis(term)]
        if len(varied) < 2:
            return
        cells = cells_along(len(varied))
        every = (
            self.axis(term)
            if len(varied) == 2 or term.title in self._shaped
            else self._sampler.axis(term, cells)
            for term in varied
        )
        if len(axes := [axis for axis in every if axis]) > 1:
            self.add_on(axes)

    def add_on(self, axes: Sequence[SampledAxis]) -> Effect:
        residuals = self._fit.residuals
        effect = (
            self._joint_effect(axes, residuals) if len(axes) > 2 else self._effect(axes, residuals, True)[1]
        )
        self._fit.effects.append(effect)
        return effect

    def add_best(self, terms: Sequence[Term]) -> int:
        """The pairs that gain most, each judged after the ones before it. `terms` lead with the likeliest."""
        fit = self._fit
        most = int(math.sqrt(2 * _SCREENED_SUMS / fit.residuals.size))
        axes = [axis for term in terms[: max(most, 8)] if (axis := self.axis(term))]
        taken = {frozenset(effect.titles) for effect in fit.effects if len(effect.axes) > 1}
        room = min(self._most - len(taken), _PAIRS_PER_ROUND)
        if len(axes) < 2 or room < 1:
            return 0
        # The more pairs there are to choose from, the more the best of them gains by chance.
        least = 1 + math.log(len(axes))
        queue = [
            (-gain, i, j)
            for gain, i, j in self._screened(axes)
            if gain > least / 2
            and {axes[i].axis.source.title, axes[j].axis.source.title} not in taken
            and self._may_pair(axes[i], axes[j])
        ]
        queue = heapq.nsmallest(3 * max(room, 4), queue)
        residuals, added = fit.residuals.copy(), 0
        built: dict[tuple[int, int], Effect] = {}
        while queue and added < room:
            _, i, j = heapq.heappop(queue)
            if (i, j) in built:
                gain = fit.gain_of(built[i, j], residuals)
            else:
                gain, built[i, j] = self._effect((axes[i], axes[j]), residuals)
            if gain > least and queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, i, j))
            elif gain > least:
                fit.effects.append(built[i, j])
                fit.take_up(built[i, j], residuals)
                fit.estimate_dispersion(residuals)
                added += 1
        return added

    def _may_pair(self, *axes: SampledAxis) -> bool:
        """The time joins only categories that recur all along it, each of which has its own course.

        Any other pair is one more curve of the time. The two can cancel over the rows, and then part in the future.
        """
        time, other = sorted(axes, key=lambda axis: axis.axis.source.title != self._time)
        if time.axis.source.title != self._time:
            return True
        if len(other.axis.knots) > 2:
            return False
        rows = Effect([time, other]).sums(np.ones((len(self._fit.z), 1))).reshape(time.size, other.size)
        rows = rows[rows.any(axis=1)][:, rows.any(axis=0)]
        by_time, by_level = rows.sum(axis=1, keepdims=True) / rows.sum(), rows.sum(axis=0)
        # It is 1 for a level that is spread as all the rows are, and 2 for one that is in half of the span.
        crowding = (np.square(rows / by_level) / by_time).sum(axis=0) - len(rows) / 2 / by_level
        return bool(crowding.mean() < _CROWDED)

    def refine_grids(self) -> int:
        """Give a finer grid to the busiest pair, if that gains."""
        fit, busiest = self._fit, (0.0, -1)
        for at, effect in enumerate(fit.effects):
            is_coarse = len(effect.axes) == 2 and not all(axis.is_discrete for axis in effect.axes)
            is_coarse &= self._time not in effect.titles
            if is_coarse and effect.titles not in self._refined and effect.components:
                (component,) = effect.components
                signals = component.variance * component.information / fit.dispersion
                if (used := float((signals / (1 + signals)).sum())) > _BUSY * len(signals):
                    busiest = max(busiest, (used, at))
        if busiest[1] < 0:
            return 0
        coarse, residuals = fit.effects[busiest[1]], fit.residuals.copy()
        self._refined.add(coarse.titles)
        coarse.add_values(coarse.table(), residuals, fit.curvatures)
        axes = [
            axis if axis.is_discrete else self.axis(axis.axis.source, _FINE_KNOTS) or axis
            for axis in coarse.axes
        ]
        gain, fine = self._effect(axes, residuals, coarse.is_required)
        if gain < fit.gain_of(coarse, residuals) + 5:
            return 0
        fit.replace(coarse, fine)
        return 1

    def axis(self, term: Term, knots: int = _KNOTS) -> SampledAxis | None:
        if term.title in self._shaped:
            return self._shaped[term.title]
        if (term.title, knots) not in self._axes:
            cells = _BANDED_LEVELS if self._levels == _BANDED_LEVELS else knots
            self._axes[term.title, knots] = self._sampler.axis(term, cells, self._levels)
        return self._axes[term.title, knots]

    def _effect(
        self, axes: Sequence[SampledAxis], residuals: Doubles, is_required: bool = False
    ) -> tuple[float, Effect]:
        """With its gain, under the likelier prior."""
        if any(axis.axis.source.title == self._time for axis in axes):  # each store has its own level
            axes = [
                axis if axis.axis.knots else self.axis(axis.axis.source, _TIMED_LEVELS) or axis
                for axis in axes
            ]
        fit, effect = self._fit, Effect(axes, is_required)
        (first, down), (second, across) = (axis.shapes for axis in axes)
        shapes, roughness = np.asarray(np.kron(first, second)), np.add.outer(down, across).ravel()
        support = _support(effect, len(fit.z))
        shapes, gram = shapes * support[:, None], effect.gram(fit.curvatures) * support * support[:, None]
        gram = gram.reshape(len(first), len(second), len(first), len(second))
        # Far quicker than multiplying by their Kronecker product.
        for factor in (first, second) * 2:
            gram = np.tensordot(gram, factor, (0, 0))
        products = gram.reshape(len(roughness), len(roughness))
        self._add_prior(effect, shapes, products, roughness, residuals)
        return fit.gain_of(effect, residuals), effect

    def _joint_effect(self, axes: Sequence[SampledAxis], residuals: Doubles) -> Effect:
        """Its shapes are products along any two of its axes or more, and constant along the others."""
        effect = JointEffect(axes, is_required=True)
        shapes, roughness, orders = np.ones((1, 1)), np.zeros(1), np.zeros(1)
        for axis in axes:
            waves, rough = axis.shapes
            shapes = np.asarray(np.kron(shapes, np.hstack([np.ones((axis.size, 1)), waves])))
            roughness = np.add.outer(roughness, np.append(0, rough)).ravel()
            orders = np.add.outer(orders, np.append(0, np.ones(len(rough)))).ravel()
        shapes, roughness = shapes[:, orders > 1], roughness[orders > 1]
        products = shapes.T @ effect.gram(self._fit.curvatures) @ shapes
        self._add_prior(effect, shapes, products, roughness, residuals)
        return effect

    def _add_prior(
        self, effect: Effect, shapes: Doubles, products: Doubles, roughness: Doubles, residuals: Doubles
    ) -> None:
        """Of the likelier smoothness. `products` is the shapes' Gram matrix."""
        fit = self._fit
        scores = np.square(shapes.T @ effect.sums(residuals)).sum(axis=1) / fit.dispersion
        power = _SMOOTHNESS[int(np.argmax(self._rough_gains(np.diagonal(products), scores, roughness)))]
        scales = roughness ** (-power / 2)
        effect.add_component("pair", shapes * scales, products * scales * scales[:, None], fit.outputs)

    def _rough_gains(self, information: Doubles, scores: Doubles, roughness: Doubles) -> Doubles:
        """For each smoothness, as if the shapes were orthogonal over the rows."""
        outputs = self._fit.free_outputs
        return np.array(
            [
                likeliest_ratio(information / roughness**p, scores / roughness**p, outputs)[1]
                for p in _SMOOTHNESS
            ]
        )

    def _screened(self, axes: list[SampledAxis]) -> Iterator[tuple[float, int, int]]:
        """Each pair's rough gain, with every row moved to its nearest cell."""
        fit, width = self._fit, max(axis.size for axis in axes)
        bins = np.array([np.rint(axis.positions).astype(np.uint8) for axis in axes])
        values = np.column_stack([fit.curvatures, fit.residuals])
        count = min(max(len(axis.shapes[1]) for axis in axes), width if len(axes) < 40 else _SCREENED_WAVES)
        shapes, roughness = np.zeros((len(axes), width, count)), np.ones((len(axes), count))
        for at, axis in enumerate(axes):
            waves, rough = axis.shapes
            smoothest = np.argsort(rough, kind="stable")[:count]
            shapes[at, : axis.size, : len(smoothest)], roughness[at, : len(smoothest)] = (
                waves[:, smoothest],
                rough[smoothest],
            )
        for i in range(len(axes) - 1):
            others = len(axes) - i - 1
            sums = np.zeros((others * width * width, values.shape[1]))
            kernels.grids.add_two_way_sums(bins, i, width, values, sums)
            tables = np.ascontiguousarray(sums.T).reshape(-1, others, width, width)
            information = np.square(shapes[i]).T @ tables[0] @ np.square(shapes[i + 1 :])
            scores = np.square(shapes[i].T @ tables[1:] @ shapes[i + 1 :]).sum(axis=0) / fit.dispersion
            both = roughness[i, :, None] + roughness[i + 1 :, None, :]
            gains = self._rough_gains(
                *(table.reshape(others, -1) for table in (information, scores, both))
            ).max(axis=0)
            yield from ((gain, i, j) for j, gain in enumerate(gains.tolist(), i + 1))


def _support(effect: Effect, rows: int) -> Doubles:
    """For each cell, 0 where no row is near it, and near 1 once a row is in it."""
    counts = effect.sums(np.ones((rows, 1))).reshape([axis.size for axis in effect.axes])
    for along, axis in enumerate(effect.axes):
        if knots := len(axis.axis.knots) * (len(axis.axis.knots) > 2):
            near = np.eye(axis.size)
            near[:knots, :knots] += (np.eye(knots, k=1) + np.eye(knots, k=-1)) / 4
            counts = np.moveaxis(np.tensordot(near, counts, (1, along)), 0, along)
    return np.asarray(counts / (counts + 1 / 4)).ravel()
