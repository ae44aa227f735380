"""What a model assumes of the times after its last training row, read off the knots that lie there."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

import numpy as np

from bigs.kernels.layout import Doubles
from bigs.model.contributions import Contributions
from bigs.model.explanation.coefficients import RATIOS
from bigs.model.explanation.sentences import NO_EFFECT, PERIODS, Sentences, spell_effect, spell_x, with_effect
from bigs.model.terms.description import Part
from bigs.model.terms.plain import Number

_START, _SOON = 1 / 64, 1 / 4
"""A trend is measured between these shares of the training span ahead. The first leaves out the step from the
last rows to their smoothed level."""
_STEADY = 0.03
"""A level stays if it moves by less than this share of its past range. A straight line moves by about 0.23."""
_FADED = 0.8
"""A trend fades if its last slope is below this share of its first."""
_USUAL = 0.15
"""A level is the usual one if it is within this share of the past range from the average row's."""


class Future(TypedDict):
    time: str
    last: float
    """The last training time, as a part's `x` has it."""
    after: str
    """The same in words."""
    assumptions: list[str]


def future_of(contributions: Contributions, outputs: Sequence[str]) -> Future | None:
    model = contributions.model
    numbers = [term for term in model.features.plain_terms if isinstance(term, Number)]
    time = next((term for term in numbers if term.column == model.schema.time), None)
    if time is None or model.profile is None or model.profile.last_time is None:
        return None
    last, is_date = model.profile.last_time + time.origin, time.kind == "date"
    names = [name for name in contributions.names if time.column in contributions.columns(name)]
    parts = [part for name in names for part in contributions.described(name)]
    sentences, pairs = Sentences(model, outputs), list(_pairs(parts, time.column))
    curve = next((part for part in parts if part["name"] == time.column), None)
    if curve is None or sentences.of([curve]) == NO_EFFECT:
        level = "The level does not change with time"
    elif curve["kind"] == "bands":
        level = f"The level stays that of the last band, {curve['bands'][-1]}"
    elif time.column not in model.features.knots:
        level = "The straight line goes on"
    else:
        level = _level(curve, pairs, last, model.link in RATIOS, outputs)
    described = with_effect(parts, model.link in RATIOS)
    seasons = [part for part in described if part["kind"] == "calendar"]
    assumptions = [
        level,
        *(f"The {part['name'].rpartition(':')[2]}'s pattern repeats" for part in seasons),
        *(pair.in_words(last) for pair in _pairs(described, time.column)),
    ]
    after = spell_x(last, is_date) if is_date else f"{time.column} {last:.10g}"
    return Future(time=time.column, last=last, after=after, assumptions=[f"{said}." for said in assumptions])


class _Pair:
    """A pair with the time, as a series for each cell of its other columns."""

    def __init__(self, part: Part, along: int) -> None:
        axes = part["axes"]
        shape = [len(axis.get("labels") or axis["x"]) for axis in axes]
        self.x, self._others = np.array(axes[along]["x"]), [*axes[:along], *axes[along + 1 :]]
        effects = np.moveaxis(np.reshape(part["effects"], (-1, *shape)), along + 1, -1)
        effects = effects.reshape(len(effects), -1, len(self.x))
        shares = np.reshape(part["shares"], shape).sum(along).ravel()
        self._shares = shares / max(shares.sum(), 1e-300)
        # The time's curve is that of each time's own rows. The level is that of all the rows together.
        self.common: Doubles = self._shares @ effects
        self._own = effects - self.common[:, None]

    def in_words(self, last: float) -> str:
        start, soon = (_at(self.x, self._own, last + share * (last - self.x[0])) for share in (_START, _SOON))
        moved, past = np.abs(soon - start), np.ptp(self._own[..., self.x <= last], axis=-1)
        stays = (moved @ self._shares).sum() <= _STEADY * (past @ self._shares).sum()
        names = " and ".join(f'"{axis["name"]}"' for axis in self._others)
        if all("labels" in axis for axis in self._others):
            return f"Each {names} {'keeps its recent level' if stays else 'goes on with its own trend'}"
        return f"The effect of {names} {'stays as it recently was' if stays else 'goes on changing'}"


def _pairs(parts: list[Part], time: str) -> Iterator[_Pair]:
    for part in parts:
        names = [axis["name"] for axis in part.get("axes", [])]
        if time in names:
            yield _Pair(part, names.index(time))


def _at(x: Doubles, series: Doubles, time: float | Doubles) -> Doubles:
    return np.apply_along_axis(lambda values: np.interp(time, x, values), -1, series)


def _level(curve: Part, pairs: list[_Pair], last: float, is_ratio: bool, outputs: Sequence[str]) -> str:
    """Of the output that the time has moved most."""
    x = np.array(curve["x"])
    every = np.array(curve["effects"]) + sum(_at(pair.x, pair.common, x) for pair in pairs)
    ranges = np.ptp(every[:, x <= last], axis=1)
    effects, past, span = every[ranges.argmax()], ranges.max(), last - x[0]
    whose = f'For "{outputs[ranges.argmax()]}", the' if len(outputs) > 1 else "The"
    recent, start, soon = np.interp(last + span * np.array([0, _START, _SOON]), x, effects)
    if max(abs(soon), abs(effects[-1])) < _USUAL * past < abs(recent) / 2:
        return f"{whose} level {'falls' if recent > 0 else 'rises'} back to its usual one"
    if abs(soon - start) <= _STEADY * past:
        size = spell_effect(soon, is_ratio)
        return f"{whose} level stays about where it recently was ({size} against the average)"
    slope, last_slope = (soon - start) / (span * (_SOON - _START)), np.diff(effects)[-1] / np.diff(x)[-1]
    unit, length = f'for each "{curve["name"]}"', 1
    if curve["is_date"]:
        period = next((name for name, size in PERIODS.items() if size < 2 * span), "hour")
        unit, length = f"{'an' if period == 'hour' else 'a'} {period}", PERIODS[period]
    rate = spell_effect(slope * length, is_ratio, 6)
    fades = ", and fades" if last_slope / slope < _FADED else ""
    return f"{whose} {'rise' if slope > 0 else 'fall'} goes on at about {rate} {unit}{fades}"
