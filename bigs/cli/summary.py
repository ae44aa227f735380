"""A summary, as text that fits the terminal."""

import re
from collections.abc import Iterator

from bigs.cli.terminal import aligned, fits_terminal, pastable, say, say_json
from bigs.model.stage_report import SettingReport, Spread, StageReport
from bigs.parameters import spell_value
from bigs.progress import current_progress
from bigs.report.summary import (
    CostSummary,
    StageSummary,
    Summary,
    baseline_name,
    best_setting,
    count_format,
    is_weighted,
    precision_and_recall,
    ranked,
    swept_keys,
    why_this_loss,
)
from bigs.report.text import number, spell_score

_MOST_NAMES = 30
_NUMBERED = re.compile(r"\d+(:\w+)?(\*\d+(:\w+)?)?")


def say_summary(summary: Summary, as_json: bool) -> None:
    if as_json:
        say_json(summary)
    else:
        say(_lines(summary))
    if not summary["stages"] and not summary["costs"]:
        current_progress.get().info(
            "There are no metrics, since nothing was validated. Set the validation key."
        )


def _lines(summary: Summary) -> Iterator[str]:
    is_stored = summary["job"] is not None
    yield f"Job {summary['job']}: {summary['name']}" if is_stored else summary["name"]
    parts = {stage["stage"]: _stage_lines(stage, is_stored) for stage in summary["stages"]}
    parts |= {stage["stage"]: _unscored_lines(stage, is_stored) for stage in summary["unscored"]}
    parts |= {cost["stage"]: _cost_lines(cost) for cost in summary["costs"]}
    for stage in sorted(parts):
        yield from parts[stage]


def _cost_lines(cost: CostSummary) -> Iterator[str]:
    yield ""
    yield f'Stage {cost["stage"]}: the cost of the {cost["rows"]:,} rows of table "{cost["table"]}"'
    rows = [
        [
            "cost" if cost["cost"] == cost["loss"] else "with the penalty",
            f"{cost['cost']:.7g}",
            f"{cost['mean_cost']:.7g}",
        ],
        ["loss alone", f"{cost['loss']:.7g}", f"{cost['mean_loss']:.7g}"],
    ]
    yield from aligned([["", "total", "mean"], *rows[: 1 + (cost["cost"] != cost["loss"])]])


def _heading(stage: StageReport, is_stored: bool) -> Iterator[str]:
    best = best_setting(stage)
    what = [
        stage["process"],
        stage["method"],
        spell_value(best.get("in_force", {}).get("costFunction") or ""),
    ]
    heading = ", ".join(filter(None, what))
    if is_stored:
        yield ""
        yield f'Stage {stage["stage"]}: {heading}, on table "{stage["table"]}"'
    elif stage["kind"] == "training":
        yield heading


def _cluster_sizes(setting: SettingReport) -> list[str]:
    sizes = setting.get("cluster_sizes")
    return ["", "Cluster sizes: " + ", ".join(map(str, sizes))] if sizes else []


def _chosen(setting: SettingReport) -> list[str]:
    values = ", ".join(f"{key} {value:.4g}" for key, value in setting.get("chosen", {}).items())
    lines = list(setting.get("found", []))
    lines += [f"Loss: {reason}"] if (reason := why_this_loss(setting)) else []
    if steps := ", ".join(f"{step} {number(error)}" for step, error in setting.get("steps", {}).items()):
        lines.append(f"Steps ({setting['steps_metric']}): {steps}")
    lines += [_names(kind.capitalize(), names) for kind, names in setting.get("terms", {}).items()]
    lines += [f"Chosen for auto: {values}"] if values else []
    return ["", *lines] if lines else []


def _names(heading: str, names: list[str]) -> str:
    """One line, with as many of them as there is room for."""
    # A file with no header has numbers for names, which would read as counts.
    if all(_NUMBERED.fullmatch(name) for name in names):
        names = [f"column{'s' * (len(names) > 1 or '*' in names[0])} {names[0]}", *names[1:]]
    if len(names) == 1 or fits_terminal([line := f"{heading}: {', '.join(names)}"]):
        return f"{heading}: {', '.join(names)}"
    for count in range(min(len(names) - 1, _MOST_NAMES), 0, -1):
        line = f"{heading}: {', '.join(names[:count])} and {len(names) - count:,} more (see --json)"
        if fits_terminal([line]):
            break
    return line


def _unscored_lines(stage: StageReport, is_stored: bool) -> Iterator[str]:
    yield from _heading(stage, is_stored)
    yield from _chosen(best_setting(stage))
    yield from _cluster_sizes(stage["settings"][0])


def _stage_lines(stage: StageSummary, is_stored: bool) -> Iterator[str]:
    best = best_setting(stage)
    yield from _heading(stage, is_stored)
    scored = "scored on the training rows" if stage["kind"] == "training" else "scored once"
    yield f"{stage['rows']:,} row{'s' * (stage['rows'] > 1)}; {stage['validation'] or scored}"
    yield ""
    if len(stage["settings"]) > 1:
        yield from [*_ranking(stage), ""]
        values = ", ".join(
            f"{key.rpartition('.')[2]} {spell_value(value)}" for key, value in best["values"].items()
        )
        yield f"Best by {stage['metric']} (*): setting {best['setting']}, with {values}"
    yield from _metrics(best)
    if stage["classes"] and "confusion" in best:
        yield from ["", *_classes(stage["classes"], best["confusion"])]
        if is_weighted(best):
            yield "Each row counts as its weight."
    yield from _chosen(best)
    yield from _cluster_sizes(best)
    if stage["remarks"]:
        yield from ["", *(stage["remarks"] if is_stored else map(pastable, stage["remarks"]))]


def _ranking(stage: StageSummary) -> list[str]:
    """The settings from the best on, with as many of the other metrics as there is room for."""
    settings = ranked(stage)
    keys = swept_keys(settings)
    bare = [key.rpartition(".")[2] for key in keys]
    headings = [name if bare.count(name) == 1 else key for name, key in zip(bare, keys, strict=True)]
    metrics = list(dict.fromkeys([stage["metric"] or "", *(name for s in settings for name in s["metrics"])]))

    def row(setting: SettingReport, shown: list[str]) -> list[str]:
        scores = [_spread(setting["metrics"].get(name)) for name in shown]
        if "error" in setting:
            scores[0] = "diverged" if "diverge" in setting["error"] else "invalid"
        values = [spell_value(setting["values"].get(key, "")) for key in keys]
        return ["*" * (setting["setting"] == stage["best"]), str(setting["setting"]), *values, *scores]

    for count in range(len(metrics), 0, -1):
        rows = [row(setting, metrics[:count]) for setting in settings]
        lines = aligned([["", "setting", *headings, *metrics[:count]], *rows])
        if fits_terminal(lines):
            break
    if metrics[count:]:
        lines.append(f"No room for {', '.join(metrics[count:])}: see --json.")
    failures: dict[str, list[str]] = {}
    for setting in settings:
        if "error" in setting:
            failures.setdefault(setting["error"], []).append(str(setting["setting"]))
    for error, numbers in failures.items():
        lines += f"Setting {', '.join(numbers)}: {error}".split("\n")
    return lines


def _metrics(setting: SettingReport) -> list[str]:
    baseline = setting.get("baseline", {})
    guess = baseline_name(setting)
    is_spread = any(len(spread["splits"]) > 1 for spread in setting["metrics"].values())
    rows = [
        [name, _spread(spread), spell_score(baseline[name]["mean"]) if name in baseline else ""]
        for name, spread in setting["metrics"].items()
    ]
    return aligned([["metric", "mean ± std" if is_spread else "score", guess if baseline else ""], *rows])


def _classes(classes: list[str], confusion: list[list[float]]) -> list[str]:
    """Precision and recall beside the confusion matrix, or beside each class's commonest mistake."""
    rates = [
        ["-" if rate is None else f"{rate:.4f}" for rate in precision_and_recall(confusion, k)]
        for k in range(len(classes))
    ]
    form = count_format(confusion)
    per_class = list(zip(classes, confusion, rates, strict=True))
    matrix = [[name, *(format(count, form) for count in row), *rate] for name, row, rate in per_class]
    lines = aligned([["true \\ predicted", *classes, "precision", "recall"], *matrix])
    if fits_terminal(lines):
        return lines
    rows = []
    for k, (name, row, rate) in enumerate(per_class):
        count, other = max((count, other) for other, count in enumerate(row) if other != k)
        rows.append(
            [name, format(sum(row), form), *rate, f"{classes[other]} ({count:{form}})" if count else ""]
        )
    lines = aligned([["class", "rows", "precision", "recall", "most often taken for"], *rows], left=(0, 4))
    return [*lines, "No room for the confusion matrix: see --json."]


def _spread(spread: Spread | None) -> str:
    if spread is None:
        return ""
    return spell_score(spread["mean"]) + (
        f" ± {spell_score(spread['std'])}" if len(spread["splits"]) > 1 else ""
    )
