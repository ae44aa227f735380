"""What a stage takes its table's rows to be evidence of, and how it tells the user."""

from dataclasses import replace

from bigs.errors import BigsError
from bigs.fit.census.repeats import is_contingency_table, share_of_copies
from bigs.fit.census.scan import Census, CensusScan
from bigs.fit.census.wild import WildLabel, wild_labels
from bigs.fit.rounds import Rounds
from bigs.fit.scans import Scan
from bigs.fit.validation.dependence import Dependence, Groups
from bigs.fit.validation.evidence import Evidence
from bigs.run.stages.plans import Plans
from bigs.wording import counted

_MOST_CELLS = 2**20
"""A longer table is not read an extra time to see whether it is a contingency table."""
_NAMED_ROWS = 3


class EvidenceSearch:
    def __init__(self, plans: Plans) -> None:
        self._table, self._view = table, view = plans.table, plans.first.view
        schema, specs = table.schema, [plan.options for plan in plans.valid.values()]
        # Standard errors are those of the rows as they are given.
        is_automatic = any(
            (spec.has_grids or spec.candidates) and getattr(spec, "standard_errors", "none") == "none"
            for spec in specs
        )
        self._seeks_copies = is_automatic and not schema.roles.group
        self._seeks_wild_labels = (
            is_automatic and view.target.purpose == "regressor" and specs[0].wild_labels == "skip"
        )
        self._has_counts = bool(schema.roles.weight) and schema.weight_type == "counts"
        self._seeks_counts = bool(
            schema.roles.weight
            and schema.weight_type == "auto"
            and view.target.purpose != "unsupervised"
            and schema.label
            and schema.label.values
            and table.rows <= _MOST_CELLS
        )

    def scans(self) -> list[Scan]:
        is_needed = self._seeks_copies or self._seeks_wild_labels or self._has_counts or self._seeks_counts
        return [CensusScan(self._view)] if is_needed else []

    def found(self, census: Census, dependence: Dependence) -> Rounds[tuple[Dependence, list[str]]]:
        """With a sentence for each finding."""
        evidence, sentences = Evidence(), list[str]()
        if not census.rows:
            return dependence, sentences
        if self._has_counts or (self._seeks_counts and is_contingency_table(census)):
            evidence = Evidence(has_counts=True)
            sentences.append(self._of_counts(census))
        elif self._seeks_copies and (share := share_of_copies(census, self._view.features.terms)):
            evidence, distinct = Evidence(has_copies=True), census.by_features
            dependence = replace(dependence, groups=Groups.of(distinct.keys, distinct.rows))
            sentences.append(
                f"{share:.0%} of the rows are copies of others. A row and its copies stay on one side of each split, "
                "and count once as evidence."
            )
        if self._seeks_wild_labels:
            evidence, wild = yield from wild_labels(census, self._view, evidence)
            sentences += [_of_wild_labels(wild)] if wild else []
        return replace(dependence, evidence=evidence), sentences

    def _of_counts(self, census: Census) -> str:
        column = self._table.schema.roles.weight
        if census.fractional:
            raise BigsError(
                f'weightType is counts, but "{column}" is no whole number in {counted(census.fractional, "row")}. '
                "Check that column, or set weightType: importance."
            )
        remedy = "" if self._has_counts else " If they are not, set weightType: importance"
        return (
            f'The weights in "{column}" are taken as counts: the {counted(census.rows, "row")} are split, '
            f"trained on and scored as the {census.weights.sum():,.0f} that they stand for.{remedy}"
        )


def _of_wild_labels(wild: list[WildLabel]) -> str:
    named = ", ".join(f"{label:,.10g} in row {row + 1:,}" for label, row, _ in wild[:_NAMED_ROWS])
    rows = sum(each.rows for each in wild)
    if rows == 1:
        return (
            f"The label {named} lies far beyond all the others, so that row is left out of training and of the "
            "score. If it is right, set wildLabels: keep"
        )
    return (
        f"The labels of {rows:,} rows lie far beyond all the others, such as "
        f"{named}. Those rows are left out of training and of the score. If they are right, set wildLabels: keep"
    )
