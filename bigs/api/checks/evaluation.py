"""One pass over labelled rows, for a model's metrics and its checks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bigs.api.checks.comparison import Comparer, check_comparable, paired
from bigs.api.checks.ratios import has_expectation, row_terms
from bigs.api.checks.segments import Segmenter
from bigs.api.scoring import Scoring
from bigs.errors import BigsError
from bigs.fit.scoring import Scorer
from bigs.model.stage_report import StageReport
from bigs.report.checks import Checks, Comparison


def evaluated(
    scoring: Scoring, by: Sequence[str], other: Scoring | None, other_name: str
) -> tuple[StageReport, Checks]:
    model = scoring.model
    if by and not has_expectation(model):
        raise BigsError(
            "Segments need a predicted number or a probability, and this model gives neither. "
            "Train one with the default loss."
        )
    segmenter = Segmenter(model, by) if has_expectation(model) else None
    scorer = Scorer(model, scoring.algorithm, threshold=scoring.threshold)
    batches = replace(scoring, keep=segmenter.kept if segmenter else ()).labelled(scorer)
    checks = Checks()
    if other is None:
        for batch in batches:
            if segmenter:
                segmenter.add(batch, row_terms(model, batch, None))
    else:
        check_comparable(model, other.model)
        _check_readable_twice(scoring)
        comparer, both_expect = Comparer(model, other.model), has_expectation(other.model)
        for batch, theirs in paired(batches, other.labelled()):
            comparer.add(batch, theirs)
            if segmenter:
                terms = row_terms(model, batch, theirs.predictions if both_expect else None)
                segmenter.add(batch, terms)
                if both_expect:
                    comparer.add_lift(batch, theirs, terms)
        checks["comparison"] = Comparison(
            against=other_name,
            metrics=comparer.differences(),
            sorted_by="ratio" if comparer.is_ratio else "difference",
            double_lift=comparer.double_lift(),
            disagreements=segmenter.disagreements() if segmenter else [],
        )
    # A quantile, or a model of balanced classes, is not meant to match the totals.
    is_mean = model.class_weights is None and not (model.loss and model.loss.metric == "pinball")
    if segmenter and by:
        checks["segments"] = segmenter.segments()
    elif segmenter and is_mean:
        checks["segments_searched"], checks["segments_off"] = segmenter.search()
    return scoring.report(scorer.total), checks


def _check_readable_twice(scoring: Scoring) -> None:
    path = scoring.source
    if isinstance(path, Path) and (str(path) == "-" or path.is_fifo()):
        raise BigsError("Each model reads the data, and a pipe can be read only once. Save it to a file.")
