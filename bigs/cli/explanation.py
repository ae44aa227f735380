"""What a model learned, as text."""

import shlex
from collections.abc import Iterator

from bigs.cli.terminal import aligned, say, say_json, wrapped
from bigs.model.explanation import Explanation
from bigs.model.explanation.coefficients import CoefficientRow, StandardErrors
from bigs.model.explanation.sentences import (
    NO_EFFECT,
    leading_output,
    spell_effect,
    spell_number,
    with_effect,
)
from bigs.model.explanation.text import bounds_in_words, how_to_read
from bigs.model.inference import BIAS
from bigs.model.terms.description import Part
from bigs.progress import current_progress

LEADING_TERMS, _LEADING_CLUSTERS, _LISTED = 5, 10, 24


def say_explanation(explanation: Explanation, as_json: bool) -> None:
    if as_json:
        say_json(explanation)
    else:
        say(explanation_lines(explanation))


def say_leading_terms(explanation: Explanation, model: str) -> None:
    if explanation["clusters"]:
        say(["", *_cluster_lines(explanation)[: _LEADING_CLUSTERS + 1]])
    elif explanation["terms"]:
        say(
            ["", "What matters most:", *_term_lines(explanation, with_levels=False), how_to_read(explanation)]
        )
    current_progress.get().info(f"For all that it learned, run: bigs explain {shlex.quote(model)}")


def explanation_lines(explanation: Explanation) -> Iterator[str]:
    columns = {"label": explanation["label"], **explanation["roles"]}
    named = [f'{role} "{name}"' for role, name in columns.items() if name]
    yield ", ".join([explanation["cost_function"], *named])
    if explanation["edits"]:
        yield from ["", "This model was edited:", *(f"  {edit}" for edit in explanation["edits"])]
    if explanation["clusters"]:
        yield from ["", *_cluster_lines(explanation), "", *_term_lines(explanation, with_levels=False)]
    elif explanation["terms"]:
        yield from ["", *_term_lines(explanation, with_levels=True), "", how_to_read(explanation)]
        yield "They are measured from the average row. Importance is a term's mean absolute contribution to z."
        yield from bounds_in_words(explanation)
        if future := explanation["future"]:
            yield from ["", f"After {future['after']}, where the training rows end, the model assumes:"]
            yield from (f"  {assumption}" for assumption in future["assumptions"])
    elif not explanation["lacks"]:
        yield from ["", "No column has an effect, so every row gets the same prediction."]
    if explanation["lacks"]:
        yield from ["", *explanation["lacks"]]
    rows, errors = explanation["coefficients"], explanation["standard_errors"]
    if rows is None or errors is None:
        kinds = {part["kind"] for term in explanation["terms"] for part in term["parts"]}
        if len(explanation["outputs"]) == 1 and kinds and kinds <= {"line", "categories"}:
            yield "For standard errors, where the loss is smooth, train with: --set standardErrors=robust"
        return
    yield from ["", *_table(rows, errors), "", _kind(errors)]
    yield from _how_to_read(errors, explanation["classes"], any(row["feature"] == BIAS for row in rows))
    if errors["caveats"]:
        yield from ["", *errors["caveats"]]


def _cluster_lines(explanation: Explanation) -> list[str]:
    clusters = sorted(explanation["clusters"] or [], key=lambda cluster: -cluster["size"])
    rows = [
        [str(cluster["number"]), f"{cluster['size']:,}", f"{cluster['share']:.1%}", cluster["effect"]]
        for cluster in clusters
    ]
    return wrapped([["cluster", "rows", "share", "what sets it apart"], *rows])


def _term_lines(explanation: Explanation, with_levels: bool) -> list[str]:
    rows = [["term", "importance", "effect"]]
    for term in explanation["terms"]:
        importance = "-" if term["importance"] is None else spell_number(float(f"{term['importance']:.3g}"))
        rows.append([term["name"], importance, term["effect"]])
        if with_levels and term["effect"] != NO_EFFECT:
            parts = with_effect(term["parts"], bool(explanation["ratio"]))
            rows += [["", "", text] for part in parts for text in _levels(explanation, part)]
    return wrapped(rows)


def _levels(explanation: Explanation, part: Part) -> Iterator[str]:
    """Each category's effect, or each class's leading words."""
    labels, outputs = part.get("labels", []), explanation["outputs"]
    if part["kind"] == "words" and len(outputs) > 1:
        for name, effects in zip(outputs, part["effects"], strict=True):
            best = sorted(zip(effects, labels, strict=True), reverse=True)[: _LISTED // 4]
            yield f"{name}: {', '.join(label for effect, label in best if effect > 0)}"
    elif len(labels) > (10 if part["kind"] == "words" else 4) or len(labels) == 3:
        pairs = list(zip(labels, part["effects"][leading_output(part)], strict=True))
        pairs = pairs if part["kind"] == "calendar" else sorted(pairs, key=lambda pair: -pair[1])
        texts = [f"{label} {spell_effect(effect, bool(explanation['ratio']))}" for label, effect in pairs]
        if part["total"] > _LISTED:
            texts[_LISTED // 2 : -_LISTED // 2] = [f"({part['total'] - _LISTED:,} more)"]
        yield f"[{', '.join(texts)}]"


def _table(rows: list[CoefficientRow], errors: StandardErrors) -> list[str]:
    statistic, share = "t" if errors["degrees_of_freedom"] else "z", f"{errors['confidence']:.0%}"
    ratio = [f"{errors['ratio']} ratio"] if errors["ratio"] else []
    headings = ["feature", "estimate", "error", statistic, "p-value", f"{share} from", "to", *ratio]
    cells = [
        [
            row["feature"],
            _number(row["estimate"]),
            _number(row["standard_error"]),
            _number(row["statistic"], ".2f"),
            _p_value(row["p_value"]),
            _number(row["lower"]),
            _number(row["upper"]),
            *(_number(row["ratio"]) for _ in ratio),
        ]
        for row in rows
    ]
    return aligned([headings, *cells])


def _kind(errors: StandardErrors) -> str:
    if errors["kind"] == "clustered":
        return f"Standard errors are robust, and clustered in {errors['groups']:,} groups."
    if errors["kind"] == "robust":
        return "Standard errors are robust (HC0)."
    how = "an estimated" if errors["degrees_of_freedom"] else "an assumed"
    return f"Standard errors are classic, with {how} dispersion of {errors['dispersion']:.5g}."


def _how_to_read(errors: StandardErrors, classes: list[str] | None, has_bias: bool) -> Iterator[str]:
    if errors["ratio"]:
        whose = f'"{classes[1]}"' if classes else "the prediction"
        what = f"the odds of {whose}" if errors["ratio"] == "odds" else whose
        yield f"A ratio is exp(estimate): one unit more of the feature multiplies {what} by it."
        if has_bias:
            yield f"That of {BIAS} is {what} with every feature at 0, before any exposure or offset."
    elif classes:
        yield f'A positive estimate favours "{classes[1]}".'
    if errors["references"]:
        yield f"Categories are compared with: {', '.join(errors['references'])}"
    if errors["aliased"]:
        yield f"Aliased, and so with no coefficient: {', '.join(errors['aliased'])}"


def _number(value: float | None, form: str = "#.5g") -> str:
    return "-" if value is None else format(value, form).removesuffix(".")


def _p_value(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else _number(value, ".4f")
