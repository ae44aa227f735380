"""Which worker ran what, and when."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from bigs.report.drawing import BLUE, ORANGE, as_image, new_chart
from bigs.report.text import chart_label
from bigs.store.jobs import MAX_ACTIVITIES, Activity

_WORKERS = 24
_COLOURS = {"task": BLUE, "merge": ORANGE}


def timeline(activities: list[Activity]) -> dict[str, Any]:
    by_worker: dict[str, list[Activity]] = defaultdict(list)
    for activity in sorted(activities, key=lambda activity: activity.start):
        by_worker[activity.worker].append(activity)
    shown = dict(list(by_worker.items())[:_WORKERS])
    began = min(activity.start for activity in activities)
    workers = [
        {
            "name": name,
            "tasks": sum(activity.kind == "task" for activity in own),
            "merges": sum(activity.kind == "merge" for activity in own),
            "seconds": sum(activity.end - activity.start for activity in own),
        }
        for name, own in shown.items()
    ]
    return {
        "image": _chart(shown, began),
        "workers": workers,
        "worker_count": len(by_worker),
        "began": datetime.fromtimestamp(began, UTC),
        "seconds": max(activity.end for activity in activities) - began,
        "count": len(activities),
        "is_cut": len(activities) >= MAX_ACTIVITIES,
    }


def _chart(by_worker: dict[str, list[Activity]], began: float) -> str:
    boxes, colours = [], []
    for row, own in enumerate(by_worker.values()):
        lanes = _lanes(own)
        height = 0.8 / (max(lanes) + 1)
        for activity, lane in zip(own, lanes, strict=True):
            left, right, top = activity.start - began, activity.end - began, row - 0.4 + lane * height
            bottom = top + 0.9 * height
            boxes.append([(left, top), (right, top), (right, bottom), (left, bottom)])
            colours.append(_COLOURS[activity.kind])
    axes = new_chart("Seconds", "", (9.4, 1.2 + 0.3 * len(by_worker)))
    # The outline keeps the shortest task visible.
    axes.add_collection(PolyCollection(boxes, color=colours, linewidths=0.2, rasterized=len(boxes) > 500))
    axes.set_yticks(range(len(by_worker)), [chart_label(name) for name in by_worker])
    axes.set_ylim(len(by_worker) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.grid(False, axis="y")
    keys = [Patch(color=colour, label=kind) for kind, colour in _COLOURS.items()]
    axes.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    return as_image(axes)


def _lanes(activities: list[Activity]) -> list[int]:
    """A lane for each, such that those which overlap, on a worker's threads, have different ones."""
    ends: dict[int, float] = {}
    lanes = []
    for activity in activities:
        lane = next((lane for lane, end in ends.items() if end <= activity.start), len(ends))
        ends[lane] = activity.end
        lanes.append(lane)
    return lanes
