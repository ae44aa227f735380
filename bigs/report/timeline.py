"""Who ran a job's tasks and merges, and when."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from bigs.report.svg import BLUE, ORANGE, Chart, label_axis, linear_axis
from bigs.run.store.jobs import MAX_ACTIVITIES, Activity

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
            "tasks": sum(activity.kind == "task" for activity in done),
            "merges": sum(activity.kind == "merge" for activity in done),
            "seconds": sum(activity.end - activity.start for activity in done),
        }
        for name, done in shown.items()
    ]
    return {
        "image": _timeline_chart(shown, began),
        "workers": workers,
        "worker_count": len(by_worker),
        "began": datetime.fromtimestamp(began, UTC),
        "seconds": max(activity.end for activity in activities) - began,
        "count": len(activities),
        "is_cut": len(activities) >= MAX_ACTIVITIES,
    }


def _timeline_chart(by_worker: dict[str, list[Activity]], began: float) -> str:
    boxes: dict[str, list[list[float]]] = {kind: [] for kind in _COLOURS}
    for row, done in enumerate(by_worker.values()):
        lanes = _lanes(done)
        height = 0.8 / (max(lanes) + 1)
        for activity, lane in zip(done, lanes, strict=True):
            top = row - 0.4 + lane * height
            boxes[activity.kind].append(
                [activity.start - began, activity.end - began, top + 0.9 * height, top]
            )
    seconds = linear_axis("Seconds", [0, *(box[1] for of_kind in boxes.values() for box in of_kind)])
    chart = Chart(seconds, label_axis("", list(by_worker), True, 24), 860, 30 * len(by_worker), grid=False)
    for kind, colour in _COLOURS.items():
        chart.boxes(boxes[kind], colour)
    chart.legend((kind, colour, "none") for kind, colour in _COLOURS.items())
    return chart.image()


def _lanes(activities: list[Activity]) -> list[int]:
    """A lane for each activity, so that those which overlap in time are drawn apart."""
    ends: dict[int, float] = {}
    lanes = []
    for activity in activities:
        lane = next((lane for lane, end in ends.items() if end <= activity.start), len(ends))
        ends[lane] = activity.end
        lanes.append(lane)
    return lanes
