"""What a stage's scores should make its reader doubt, each with its remedy."""

from collections.abc import Iterator

from bigs.model.stage_report import SettingReport, StageReport
from bigs.report.text import number

_CLEARLY_WORSE = 1.05
"""Times the loss of guessing. A model that merely learns nothing stays below it."""
_RANKS_WELL = 0.6
_SHIFTED_METRICS = ("accuracy", "log_loss")
"""Balanced class weights give these up on purpose."""
_LIMITS = {
    "l1Ratio": (1,),
    "power": (1, 2),
    "numberOfCentroids": (1,),
    "numberOfPartitions": (1,),
    "iterations": (1,),
    "batchSize": (1,),
    "restarts": (1,),
}
"""The ends of these keys' ranges, besides 0. No sweep can go past them."""


def remarks_on(report: StageReport, best: SettingReport, guess: str) -> Iterator[str]:
    """`guess` names the baseline."""
    if len(report["settings"]) > 1 and report["validation"] is None:
        yield "These scores are on the training rows, which flatters overfitting. Add a validation."
    metric = report["metric"] or ""
    if _is_reweighted(report, best):
        metric = "balanced_accuracy" if metric in _SHIFTED_METRICS else metric
        shifted = " and shifts the probabilities towards them" * ("log_loss" in best["metrics"])
        yield (
            f"classWeight=balanced favours the rare classes{shifted}. Judge it by balanced_accuracy or auc."
            + " For true probabilities, train without it." * bool(shifted)
        )
    overfitting = _overfitting(report, best)
    if _is_no_better_than_guessing(best, metric):
        remedy = "" if overfitting else _remedy_for_guessing(report, best, metric)
        yield f"By {metric}, this is no better than {guess}.{remedy}"
    if overfitting:
        yield overfitting
    if interval := best.get("interval"):
        yield (
            f"The {interval['asked']:.0%} intervals cover {interval['coverage']:.1%} of the rows, "
            f"with a mean width of {interval['width']:.4g}."
        )
    yield from _leaks(report, best)
    yield from _new_ones(report, best)
    yield from _edges(report, best)


def _is_balanced(best: SettingReport) -> bool:
    return bool(best.get("balanced")) or best.get("in_force", {}).get("classWeight") == "balanced"


def _is_reweighted(report: StageReport, best: SettingReport) -> bool:
    """Classes of one size have equal weights."""
    majority = best.get("baseline", {}).get("accuracy")
    return bool(_is_balanced(best) and majority and majority["mean"] * len(report["classes"] or ()) > 1.05)


def _is_no_better_than_guessing(best: SettingReport, metric: str) -> bool:
    from bigs.fit.validation.metrics import LOWER_IS_BETTER

    if metric not in best["metrics"] or metric not in best.get("baseline", {}):
        return False
    gain = best["metrics"][metric]["mean"] - best["baseline"][metric]["mean"]
    return gain >= 0 if metric in LOWER_IS_BETTER else gain <= 0


def _remedy_for_guessing(report: StageReport, best: SettingReport, metric: str) -> str:
    if report["method"] == "textbook":
        return " To have the steps chosen, remove any of method, stepSize, schedule and iterations."
    auc = best["metrics"].get("auc")
    if metric == "accuracy" and auc and auc["mean"] > _RANKS_WELL:
        ranks = f" Yet it ranks the rows, with an auc of {auc['mean']:.2f}."
        if _is_balanced(best):
            return f"{ranks} Judge it by auc."
        return (
            f"{ranks} If the rare classes matter most, judge it by auc, or train with classWeight=balanced."
        )
    if report["kind"] == "prediction":
        return " Check that these rows are like those that it was trained on."
    return " Check the label, or add columns that bear on it."


def _overfitting(report: StageReport, best: SettingReport) -> str | None:
    if report["method"] != "tuned" or not report["validation"] or _is_reweighted(report, best):
        return None
    baseline = best.get("baseline", {})
    name = next((name for name in ("log_loss", "deviance", "pinball", "rmse") if name in baseline), "")
    is_penalty_automatic = "regularization" in best.get("chosen", {}) or "penalised_by_term" in best
    if name not in best["metrics"] or is_penalty_automatic:
        return None
    held_out, guessed = best["metrics"][name]["mean"], baseline[name]["mean"]
    if not held_out > _CLEARLY_WORSE * guessed > 0:
        return None
    from bigs.run.jobfile import COST_FUNCTIONS

    cls = COST_FUNCTIONS.get(best.get("in_force", {}).get("costFunction", ""))
    if cls is None or "regularization" not in cls.parameters():
        return None
    return (
        f"The held-out {name} is {held_out:.4g}, and that of guessing {guessed:.4g}, so the model is likely "
        "overfitted. To have the penalty chosen, set regularization: auto"
    )


def _leaks(report: StageReport, best: SettingReport) -> Iterator[str]:
    scores = (best["metrics"].get(name) for name in ("r2", "accuracy"))
    if leaks := best.get("likely_leaks"):
        names = " and ".join(f'"{name}"' for name in leaks)
        yield (
            f"The score is all but perfect, and rests on {names}: a likely leak of the label. "
            f"Unless that is known before the label is, set ignore: {', '.join(leaks)}"
        )
    elif report["validation"] and report["rows"] >= 500 and any(s and s["mean"] > 0.9999 for s in scores):
        yield "The score is perfect. Check that no column gives the label away, and ignore any that does."


def _new_ones(report: StageReport, best: SettingReport) -> Iterator[str]:
    for column, metrics in best.get("for_new_ones", {}).items():
        shown = [name for name in dict.fromkeys([report["metric"], "auc", "r2"]) if name and name in metrics]
        scores = " and ".join(f"{name} {number(metrics[name]['mean'])}" for name in shown)
        yield (
            f'These scores are for a known "{column}". For a new one, expect {scores}. '
            f"If you will predict for new ones, set group: {column}"
        )


def _edges(report: StageReport, setting: SettingReport) -> Iterator[str]:
    for key, best in setting["values"].items():
        name = key.rpartition(".")[2]
        tried = {s["values"][key] for s in report["settings"] if _is_number(s["values"].get(key))}
        is_at_limit = best in (0, *_LIMITS.get(name, ())) or name == "seed"
        if len(tried) < 2 or not _is_number(best) or is_at_limit:
            continue
        edge = f"The best {name}, {best:g}, is at the edge of its sweep."
        if best == min(tried):
            yield f"{edge} Try smaller values too."
        elif best == max(tried) and name == "numberOfCentroids" and report["metric"] == "mean_cost":
            yield f"{edge} More centroids always cost less, so look for where the gain becomes small."
        elif best == max(tried):
            yield f"{edge} Try larger values too."


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
