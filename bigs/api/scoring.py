"""Running a model over a file or an array, in bounded memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from bigs.custom.running import predict
from bigs.errors import BigsError
from bigs.features.encoder import Block, Encoder
from bigs.kernels.layout import Doubles
from bigs.model.trained import Predictions, TrainedModel
from bigs.parameters import Entry
from bigs.progress import current_progress
from bigs.readers import MatchedReader, Source
from bigs.readers.sources import source_name
from bigs.table.schema import Schema
from bigs.training.results import SettingReport, StageReport
from bigs.validation.metrics import EXACT_SCORES, METRICS, Tally, over_splits, summarise, tally
from bigs.wording import abridged, counted, quoted

if TYPE_CHECKING:
    from bigs.modules.learning.sgd import SgdAlgorithm

_PIECE_SCORES = 2**22
"""The most rows × outputs predicted at once."""


@dataclass(frozen=True)
class Scoring:
    model: TrainedModel
    algorithm: "SgdAlgorithm | None"
    source: Source
    entries: Sequence[Entry]

    def predictions(self) -> Iterator[Predictions]:
        return (predictions for _, predictions in self._predicted(self.model.schema, need_label=False))

    def report(self) -> StageReport:
        """The metrics, as those of one setting with one split."""
        model, name = self.model, source_name(self.source)
        scores = over_splits([summarise(model, [self._tally()])])
        if not scores["metrics"]:
            raise BigsError(
                f"The model has no metric to give: {model.cost_function} needs a get_cost method."
            )
        return StageReport(
            stage=1,
            kind="prediction",
            process="SgdPredict",
            table=name,
            rows=scores["scored_rows"],
            purpose=model.target.purpose,
            classes=list(model.target.classes) or None,
            method=None,
            validation=None,
            metric=METRICS[model.target.purpose][0],
            best=1,
            settings=[cast(SettingReport, {"setting": 1, "values": {}, **scores})],
        )

    def _tally(self) -> Tally:
        total, rows = Tally(), 0
        # Whether scores are rounded depends on the count of rows, so the first ones wait until that is known.
        waiting: list[tuple[Doubles, Predictions]] = []

        def settle(rounded: bool) -> None:
            while waiting:
                total.add(tally(self.model, *waiting.pop(0), rounded))

        for y, predictions in self._labelled():
            waiting.append((y, predictions))
            rows += len(y)
            if rows * self.model.target.outputs > EXACT_SCORES:
                settle(rounded=True)
        settle(rounded=False)
        if not rows:
            raise BigsError(f"{source_name(self.source)} has no rows of data.")
        return total

    def _labelled(self) -> Iterator[tuple[Doubles, Predictions]]:
        from bigs.training.targets import labelled_for  # Late, so that predicting loads no solver.

        target, schema = self.model.target, labelled_for(self.model.schema, self.model.target)
        y_of_code = None
        if schema.label and target.purpose == "classifier":
            y_of_code = target.y_of(target.class_indices(schema.label, source_name(self.source), ""))
        for block, predictions in self._predicted(schema, need_label=target.purpose != "unsupervised"):
            yield block.labels if y_of_code is None else y_of_code[block.codes], predictions

    def _predicted(self, schema: Schema, *, need_label: bool) -> Iterator[tuple[Block, Predictions]]:
        model, progress = self.model, current_progress.get()
        reader = MatchedReader(
            self.source, self.entries, schema, need_label=need_label, on_progress=progress.show_bytes
        )
        encode, unseen = Encoder(schema, model.features.terms, source_name(self.source)), 0
        step = max(_PIECE_SCORES // max(model.target.outputs, len(model.weights)), 1)
        for records in reader.records():
            for start in range(0, len(records), step):
                block = encode(records.slice(start, min(start + step, len(records))))
                unseen += block.unseen
                rows = model.features.scaling.apply(block.rows, block.has_missing)
                yield block, predict(model, rows, self.algorithm)
        progress.end()
        progress.info(reader.report)
        for warning in reader.warnings:
            progress.warn(warning)
        if unseen:
            kind = "a category" if schema.indices is None else "a feature index"
            examples = abridged([f'{quoted(value)} in "{name}"' for name, value in reader.unseen.items()], 4)
            said = f"Ignored {counted(unseen, 'value')} with {kind} that the model has not seen"
            progress.warn(f"{said}, such as {examples}." if examples else f"{said}.")
