"""A term's effect in plain words."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np

from bigs.data.calendar import spell_moment
from bigs.kernels.layout import Doubles
from bigs.model.explanation.coefficients import RATIOS
from bigs.model.terms.description import Part, Scale
from bigs.model.trained import TrainedModel

PERIODS = {"year": 31_556_952, "day": 86_400, "hour": 3_600}
_TURN = 0.2
"""A curve turns where it goes back by this share of its range, and by more than its band."""
_MOST_RUNS, _LEVELS, _WORDS = 3, 2, 5
_RARE = 0.005
"""A category with less than this share of the rows is named only if there is no other."""
_JUMP, _CLOSE = 0.8, 0.1
"""A curve jumps where this share of a rise or a fall comes within this share of the column's range."""
_UNSEEN = 0.005
"""A smaller effect is written as ×1.00."""
NO_EFFECT = "no effect"


def spell_number(value: float, digits: int = 4) -> str:
    """With no exponent at ordinary sizes."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}" if abs(value) < 1e4 else f"{value:,.0f}"
    return f"{value:.{digits}g}"


def spell_x(value: float, is_date: bool, is_time_of_day: bool = False) -> str:
    if not is_date:
        return spell_number(value)
    to_the_minute = spell_moment(round(value) // 60 * 60, is_time_of_day)
    return to_the_minute if is_time_of_day else to_the_minute.removesuffix(":00")


def spell_effect(effect: float, is_ratio: bool, most_digits: int = 3) -> str:
    """As a factor, or as an amount. A factor near 1 may be given more digits."""
    if not is_ratio:
        return ("+" if effect >= 0 else "") + spell_number(float(f"{effect:.3g}"))
    digits = (
        3 if abs(effect) > 0.05 or not effect else min(2 - math.floor(math.log10(abs(effect))), most_digits)
    )
    factor = f"{math.exp(min(effect, 700)):#.{digits}g}".removesuffix(".")
    return f"×{float(factor):,.0f}" if 1e3 <= float(factor) < 1e15 else f"×{factor}"


def scale_labels(scale: Scale) -> list[str]:
    return scale.get("labels") or scale.get("bands") or _spell_along(scale.get("x", []), scale)


def _spell_along(x: Sequence[float], scale: Scale) -> list[str]:
    """With more digits where the range is narrow for its size, as a longitude's is."""
    if scale["is_date"] or len(x) < 2:
        return [spell_x(value, scale["is_date"], scale["is_time_of_day"]) for value in x]
    digits = 3 + math.ceil(math.log10(max(abs(x[0]), abs(x[-1])) / (x[-1] - x[0])))
    return [spell_number(value, max(digits, 4)) for value in x]


def leading_output(part: Part) -> int:
    """The one that the part moves most."""
    effects = np.array(part.get("slopes") or part["effects"]).reshape(len(part["effects"]), -1)
    return int((np.abs(effects) @ part.get("shares", np.ones(effects.shape[1]))).argmax())


def with_effect(parts: list[Part], is_ratio: bool) -> list[Part]:
    """Those that are worth describing. A pair's cells count only if they have rows."""

    def largest(part: Part) -> float:
        effects = np.abs(part["effects"])
        seen = effects[:, np.array(part["shares"]) > 0] if part["kind"] == "pair" else effects
        return float(max(seen.max(initial=0), np.abs(part.get("missing", [])).max(initial=0)))

    return [part for part in parts if largest(part) > _UNSEEN * is_ratio]


class Sentences:
    def __init__(self, model: TrainedModel, outputs: Sequence[str]) -> None:
        self._is_ratio, self._outputs = model.link in RATIOS, outputs
        self._one_row = 1 / model.report["rows"] if model.report else 0.0

    def of(self, parts: list[Part]) -> str:
        said = []
        for part in with_effect(parts, self._is_ratio):
            output, name = leading_output(part), part["name"]
            about = [name.rpartition(":")[2]] if part["kind"] == "calendar" else []
            about += [f'for "{self._outputs[output]}"'] if len(self._outputs) > 1 else []
            said.append(", ".join(about) + ": " * bool(about) + self._sentence(part, output))
        return ". ".join(said) or NO_EFFECT

    def _sentence(self, part: Part, output: int) -> str:
        effects = np.array(part["effects"][output])
        missing = f"; {self._size(part['missing'][output])} if missing" if "missing" in part else ""
        if part["kind"] == "line":
            return self._line(part, part["slopes"][output]) + missing
        if not effects.any():
            return NO_EFFECT
        if part["kind"] == "bands":
            sizes = map(self._size, effects.tolist())
            return ", ".join(map("{} ({})".format, part["bands"], sizes)) + missing
        if part["kind"] == "curve":
            return self._curve(part, effects) + missing
        return {"pair": self._pair, "words": self._words}.get(part["kind"], self._levels)(part, effects)

    def _size(self, effect: float) -> str:
        return spell_effect(effect, self._is_ratio)

    def _line(self, part: Part, slope: float) -> str:
        """For a round step of about the column's spread."""
        if not slope:
            return NO_EFFECT
        spread = float(np.std(part.get("quantiles", [0]))) or 1.0
        if part["is_date"]:
            period = next((name for name, size in PERIODS.items() if size < 4 * spread), "hour")
            return f"{self._size(slope * PERIODS[period])} for each {period} later"
        step = 10.0 ** math.floor(math.log10(spread))
        step = max(step, 1) if all(x.is_integer() for x in part.get("quantiles", part["x"])) else step
        return f"{spell_effect(slope * step, self._is_ratio, 6)} for each {spell_number(step)} more"

    def _curve(self, part: Part, effects: Doubles) -> str:
        """Over all but the outermost rows, where a curve is least sure."""
        x, quantiles = np.array(part["x"]), part.get("quantiles")
        noise = 2 * float(np.median(part.get("errors", [0])))
        if quantiles and quantiles[1] < quantiles[-2]:
            inner = np.unique(x.clip(quantiles[1], quantiles[-2]))
            x, effects = inner, np.interp(inner, x, effects)
        labels, turns = _spell_along(x.tolist(), part), _turns(effects, noise)
        if len(turns) > _MOST_RUNS + 1:
            low, high = int(effects.argmin()), int(effects.argmax())
            size = self._size(effects[high] - effects[low])
            return (
                f"goes up and down; for most rows, by up to {size} between {labels[low]} and {labels[high]}"
            )
        runs: list[str] = []
        for start, stop in pairwise(turns):
            change = effects[stop] - effects[start]
            if jump := _jump(x, effects, start, stop):
                start, stop = jump
                size = self._size(effects[stop] - effects[start])
                runs.append(f"jumps by {size} between {labels[start]} and {labels[stop]}")
                continue
            since = "until" if runs else f"between {labels[start]} and"
            runs.append(f"{'rises' if change > 0 else 'falls'} {since} {labels[stop]} ({self._size(change)})")
        return ", then ".join(runs) or "flat for most rows"

    def _levels(self, part: Part, effects: Doubles) -> str:
        order = _ranked(part, effects)
        count = max(min(_LEVELS, len(order) // 2), 1)
        ends = (
            [at for at in end[:count] if at == end[0] or sign * effects[at] > 0]
            for end, sign in ((order, 1), (order[::-1], -1))
        )
        highest, lowest = (
            ", ".join(f"{part['labels'][at]} ({self._size(effects[at])})" for at in end) for end in ends
        )
        is_partial = effects[order[0]] < effects.max() or effects[order[-1]] > effects.min()
        said = f"highest for {highest}; lowest for {lowest}" if len(order) > 1 else highest
        return f"of the common ones, {said}" if is_partial else said

    def _words(self, part: Part, effects: Doubles) -> str:
        order, said = np.argsort(-effects, kind="stable"), []
        for verb, end, sign in ("raised", order, 1), ("lowered", order[::-1], -1):
            words = [part["labels"][at] for at in end[:_WORDS] if sign * effects[at] > 0]
            if words and (sign > 0 or len(self._outputs) == 1):
                said.append(f"{verb} by {', '.join(words)}")
        return "; ".join(said)

    def _pair(self, part: Part, effects: Doubles) -> str:
        """The cells that weigh most, by their effect and their rows."""
        shares = np.array(part["shares"])
        order = np.argsort(-effects * np.sqrt(shares), kind="stable")
        # A row lends a little of itself to the knots round it, so a cell with less than half a row has none.
        order = order[shares[order] > min(self._one_row, shares.max()) / 2]
        axes = [[f"{axis['name']} {label}" for label in scale_labels(axis)] for axis in part["axes"]]
        cells = list(product(*axes))

        def cell(at: int) -> str:
            first, *others = cells[at]
            return f"{self._size(effects[at])} at {first} with {' and '.join(others)}"

        return f"beyond their own effects, chiefly {'; '.join(map(cell, dict.fromkeys(order[[0, -1]])))}"


def _ranked(part: Part, effects: Doubles) -> list[int]:
    """From the highest to the lowest, without the rare ones."""
    shares, order = np.array(part.get("shares", np.ones(len(effects)))), np.argsort(-effects, kind="stable")
    common = order[shares[order] >= min(_RARE, shares.mean())]
    return list((common if len(common) > 1 else order).tolist())


def _jump(x: Doubles, effects: Doubles, start: int, stop: int) -> tuple[int, int] | None:
    """Two close knots that hold most of a run's change. A third may lie between them, on the step itself."""
    change = effects[stop] - effects[start]
    for gaps in 1, 2:
        for at in range(start, stop + 1 - gaps):
            is_close = x[at + gaps] - x[at] <= _CLOSE * (x[-1] - x[0])
            if is_close and (effects[at + gaps] - effects[at]) / change >= _JUMP:
                return at, at + gaps
    return None


def _turns(effects: Doubles, noise: float) -> list[int]:
    """The places between which it mostly rises or mostly falls."""
    least, turns, extreme, direction = max(_TURN * float(np.ptp(effects)), noise), [], 0, 0.0
    for at in range(1, len(effects)):
        if not direction:
            start = int(np.abs(effects[:at] - effects[at]).argmax())
            if abs(effects[at] - effects[start]) > least:
                turns, extreme, direction = [start], at, np.sign(effects[at] - effects[start])
        elif direction * (effects[at] - effects[extreme]) > 0:
            extreme = at
        elif direction * (effects[extreme] - effects[at]) > least:
            turns, extreme, direction = [*turns, extreme], at, -direction
    return [*turns, extreme]
