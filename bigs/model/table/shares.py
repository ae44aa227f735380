"""An edited model's profile, estimated from the earlier one, since the training rows are not at hand."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.contributions import Contributions
from bigs.model.profile import MISSING, Profile
from bigs.model.terms.derivation import PlainLayout
from bigs.model.terms.grids import corners
from bigs.model.terms.plain import Number
from bigs.model.terms.term import Axis, Term, WeightedTerm
from bigs.model.trained import TrainedModel

_POINTS = 400
"""Ten between each two of the profile's quantiles."""


def _sample(model: TrainedModel, source: Term) -> Doubles:
    """Numbers that are spread as the training rows' were, or none."""
    if not isinstance(source, Number) or not model.profile or model.profile.quantiles is None:
        return np.empty(0)
    quantiles = model.profile.quantiles[PlainLayout(model.features.plain_terms).columns[source.title]]
    sample = np.quantile(quantiles.astype(np.float64), (np.arange(_POINTS) + 0.5) / _POINTS)
    return np.asarray(sample[~np.isnan(sample)])


def _memberships(axis: Axis, numbers: Doubles) -> Doubles:
    """(numbers, cells): each number's share in each cell."""
    shares = np.zeros((len(numbers), axis.size))
    for cells, share in corners([axis.positions(numbers)], [axis.size]):
        shares[np.arange(len(numbers)), cells] += share
    return shares


def line_shares(model: TrainedModel, line: WeightedTerm, axis: Axis) -> Doubles:
    """Of its two knots and of a missing number."""
    (shift, factor, _), missing = line.line_scaling, 0.0
    if model.profile and model.profile.counts is not None:
        counts = model.profile.counts[PlainLayout(model.features.plain_terms).columns[line.term.title]]
        missing = counts[MISSING] / max(counts.sum(), 1)
    shares = _memberships(axis, shift + line.means / (factor or 1))[0] * (1 - missing)
    return np.append(shares[:-1], missing)


def moved_shares(model: TrainedModel, shares: Doubles, along: int, old: Axis, new: Axis) -> Doubles:
    """Each old cell's rows go to the new cells that cover it."""
    if old.key == new.key:
        return shares
    if new.levels:
        moved = np.zeros((*shares.shape[:along], new.size, *shares.shape[along + 1 :]))
        cells = [*np.searchsorted(new.levels, old.levels), new.size - 1]
        np.moveaxis(moved, along, 0)[cells] = np.moveaxis(shares, along, 0)
        return moved
    sample, knots = _sample(model, old.source), np.array([*old.knots, np.nan])
    flows = _memberships(old, sample).T @ _memberships(new, sample)
    flows = np.where(flows.any(axis=1, keepdims=True), flows, _memberships(new, knots))
    flows /= flows.sum(axis=1, keepdims=True)
    return np.moveaxis(np.tensordot(flows, shares, (0, along)), 0, along)


def edited_profile(
    old: TrainedModel, new: TrainedModel, means: Doubles, changed: Collection[str]
) -> Profile | None:
    """`changed` are the columns whose effects are no longer the same."""
    if old.profile is None:
        return None
    places = {term.title: at for at, term in enumerate(new.features.plain_terms)}
    terms = old.features.plain_terms
    links = [
        [places[terms[at].title] for at in link]
        for link in (() if old.profile.together is None else old.profile.together.tolist())
        if all(terms[at].column not in changed for at in link)
    ]
    together = np.array(links, np.int64) if links else None
    profile = replace(
        old.profile, means=means.astype(np.float32), errors=None, totals=None, together=together
    )
    if old.profile.importances is None:
        return profile
    # Each estimate is corrected as the earlier model's would have to be, so an unchanged term keeps its importance.
    before, after = _sizes(old), _sizes(replace(new, profile=profile))
    measured = dict(zip(before, old.profile.importances, strict=True))
    importances = [
        size * measured[name] / before[name] if before.get(name) and measured[name] else size
        for name, size in after.items()
    ]
    return replace(profile, importances=np.array(importances))


def _sizes(model: TrainedModel) -> dict[str, float]:
    """Roughly, each term's mean absolute contribution."""
    sizes = {}
    for name, parts in Contributions(model).parts.items():
        by_title = defaultdict(list)
        for part in parts:
            by_title[part.term.title].append(part)
        sizes[name] = sum(_size(model, alike) for alike in by_title.values())
    return sizes


def _size(model: TrainedModel, parts: list[WeightedTerm]) -> float:
    source, *others = parts[0].term.sources
    if not others and not isinstance(source, Number):
        levels = [part.term.by_level(part) for part in parts]
        effects, shares = (
            np.sum([each[0] for each in levels], axis=0),
            np.max([each[1] for each in levels], axis=0),
        )
        return float(np.mean(shares @ np.abs(effects)))
    if others or not len(sample := _sample(model, source)):
        return sum(float(np.mean(np.abs(part.means) @ np.abs(part.weights))) for part in parts)
    missing = max(part.means[-1] if part.term.knots else 0 for part in parts)
    sizes = np.abs(np.sum([part.values([np.append(sample, np.nan)]) for part in parts], axis=0)).mean(axis=0)
    return float((1 - missing) * sizes[:-1].mean() + missing * sizes[-1])
