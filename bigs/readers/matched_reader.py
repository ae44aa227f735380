"""Reading a source as a model's schema lays it out, for `predict` and `evaluate`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from bigs.errors import BigsError
from bigs.parameters import Entry
from bigs.readers.features import FeatureEncoder
from bigs.readers.labels import LabelCoder
from bigs.readers.names import check_texts, matched_label
from bigs.readers.options import ParserOptions
from bigs.readers.pieces import read_pieces
from bigs.readers.read_ahead import map_ahead
from bigs.readers.report import Reading
from bigs.readers.sources import InMemory, OnProgress, Source, source_name
from bigs.table.records import Records
from bigs.table.schema import Schema


class MatchedReader:
    """`report`, `warnings` and `unseen` are ready once `batches()` has been read to its end."""

    def __init__(
        self,
        source: Source,
        entries: Sequence[Entry],
        schema: Schema,
        *,
        need_label: bool,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._source, self._schema, self._need_label, self._on_progress = (
            source,
            schema,
            need_label,
            on_progress,
        )
        self._options = ParserOptions.configured(entries)
        self.report = ""
        self.warnings: list[str] = []
        self.unseen: dict[str, str] = {}
        """For each column that has categories which the schema lacks, one of them."""

    def _note_unseen(self, categories: dict[str, list[str]]) -> None:
        for column in self._schema.columns:
            if column.categories and (new := set(categories[column.name]).difference(column.categories)):
                self.unseen.setdefault(column.name, min(new))

    def batches(self) -> Iterator[Records]:
        """The rows in input order. No batch is empty."""
        source, schema, options = self._source, self._schema, self._options
        encoder, reading = FeatureEncoder(schema, options), Reading()
        labels = LabelCoder(schema.label, options, grows=False) if self._need_label and schema.label else None
        has_own_labels = isinstance(source, InMemory) and source.labels is not None
        # Rows of empty cells get a prediction, so that lines match up, unless they only pad a file's end.
        blanks: list[Records] = []
        done = 0
        pieces = read_pieces(source, options, schema, self._on_progress, keep_blank=not self._need_label)
        with contextlib.closing(pieces):
            for layout, encoded in map_ahead(lambda piece: (piece.layout, encoder.encode(piece)), pieces, 2):
                batch, records = encoded.batch, encoded.records
                if labels:
                    column = layout.names[-1] if has_own_labels else matched_label(layout, schema, options)
                    records = replace(records, labels=labels.code(batch, column))
                if layout.file not in reading.layouts:
                    blanks = []
                    if not options.columns:
                        check_texts(layout, batch, schema)
                self._note_unseen(encoded.categories)
                reading.add(layout, batch)
                if filled := len(batch) - batch.trailing_blanks:
                    for part in [*blanks, records.slice(0, filled)]:
                        yield replace(part, row_numbers=np.arange(done, done + len(part)))
                        done += len(part)
                    blanks = []
                if batch.trailing_blanks:
                    blanks.append(records.slice(filled, len(batch)))
        if not done and (self._need_label or not reading.layouts):
            raise BigsError(f"{source_name(source)} has no rows of data.")
        self.report, self.warnings = reading.summary(), reading.skipped_titles()
