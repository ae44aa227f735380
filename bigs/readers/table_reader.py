"""Reading a source into the blocks of a table."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from bigs.errors import BigsError
from bigs.parameters import Entry
from bigs.readers import report, shuffle
from bigs.readers.batch import Batch, Layout, Piece
from bigs.readers.features import FeatureEncoder, FeatureTally
from bigs.readers.kinds import decide_schema, sample_rows
from bigs.readers.labels import LabelCoder
from bigs.readers.names import matched_label
from bigs.readers.options import ParserOptions, abridged
from bigs.readers.pieces import read_pieces
from bigs.readers.ranks import LabelRanker
from bigs.readers.read_ahead import map_ahead
from bigs.readers.sources import InMemory, OnProgress, Source, source_name
from bigs.table.records import Records
from bigs.table.schema import Schema
from bigs.table.table import Table


class TableReader:
    """`schema`, `report` and `warnings` are ready once `blocks()` has been read to its end.

    With `base`, the rows are laid out to be appended to that table. `scratch` is the folder in which a large
    shuffle sets rows aside; without it they stay in memory.
    """

    schema: Schema

    def __init__(
        self,
        source: Source,
        entries: Sequence[Entry],
        *,
        base: Table | None = None,
        scratch: Path | None = None,
        on_progress: OnProgress | None = None,
    ) -> None:
        self._source, self._base, self._scratch, self._on_progress = source, base, scratch, on_progress
        self._options = ParserOptions.configured(entries)
        self._has_own_labels = isinstance(source, InMemory) and source.labels is not None
        self.shuffled = self._options.shuffle and (base is None or base.shuffled)
        self.report: list[str] = []
        self.warnings: list[str] = []

    def blocks(self) -> Iterator[Records]:
        base = self._base
        rows = self._rows()
        if self._options.shuffle:
            seed = [self._options.seed, base.rows if base else 0]
            rows = shuffle.shuffled(rows, seed, self._scratch, self._on_progress)
        ranker = LabelRanker(base.schema.label if base else None)
        for block in shuffle.into_blocks(rows):
            yield replace(block, label_ranks=ranker.rank(block.labels))

    def _rows(self) -> Iterator[Records]:
        base, options = self._base, self._options
        pieces = read_pieces(self._source, options, base.schema if base else None, self._on_progress)
        with contextlib.closing(pieces):
            schema, rest = (base.schema, pieces) if base else self._decide(pieces)
            if base and schema.label and not options.has_label:
                raise options.error(
                    "label", f'Table "{base.name}" has a label, so rows added to it need one.'
                )
            encoder, tally, reading = FeatureEncoder(schema, options), FeatureTally(schema), report.Reading()
            labels = LabelCoder(schema.label, options, grows=True, is_new=not base) if schema.label else None
            for layout, encoded in map_ahead(lambda piece: (piece.layout, encoder.encode(piece)), rest, 2):
                batch, records = encoded.batch, encoded.records
                if labels:
                    column = (
                        layout.names[-1] if self._has_own_labels else matched_label(layout, schema, options)
                    )
                    records = replace(records, labels=labels.code(batch, column))
                first_row = reading.rows + (base.rows if base else 0)
                tally.add(encoded)
                reading.add(layout, batch)
                yield replace(records, row_numbers=np.arange(first_row, first_row + len(batch)))
        if not reading.rows:
            raise self._no_rows()
        self._finish(replace(tally.schema, label=labels.label if labels else None), tally, reading)

    def _decide(self, pieces: Iterator[Piece]) -> tuple[Schema, Iterator[Piece]]:
        """The schema that the first rows suggest, and all the pieces again."""
        seen: list[Piece] = []
        batches: list[Batch] = []
        for piece in pieces:
            seen.append(piece)
            layout = seen[0].layout
            wanted = sample_rows(len(layout.names))
            if set(piece.layout.names) != set(layout.names):
                break
            batches.append(piece.parse(frozenset()))
            if sum(map(len, batches)) >= wanted or (layout.is_indexed and len(batches[-1])):
                break
        if not (batches := [batch for batch in batches if len(batch)]):
            raise self._no_rows()
        frames = [batch.frame[:wanted, list(layout.names)] for batch in batches]
        sample = replace(batches[0], frame=pl.concat(frames, how="vertical_relaxed")[:wanted])
        schema = decide_schema(layout, sample, self._options, self._label_name(layout), self.warnings)
        if isinstance(self._source, InMemory) and layout.is_indexed:
            schema = replace(schema, indices=range(self._source.data.shape[1]))
        return schema, itertools.chain(seen, pieces)

    def _label_name(self, layout: Layout) -> str | None:
        options = self._options
        if self._has_own_labels:
            return layout.names[-1]
        if not options.has_label or (layout.is_indexed and isinstance(self._source, InMemory)):
            return None
        if options.label is None:
            return layout.names[-1]
        if layout.is_indexed and options.label not in ("1", *layout.names):
            raise options.error(
                "label", f"{layout.file} is LIBSVM, whose label comes first. Leave label out."
            )
        return options.find_column("label", options.label, layout.names)

    def _finish(self, schema: Schema, tally: FeatureTally, reading: report.Reading) -> None:
        if schema.width == 0:
            raise BigsError(f"{source_name(self._source)} has labels but no index:value pairs to learn from.")
        self.schema = schema
        self.report = report.describe(reading, schema, tally.missing, self._options.skip_rows)
        self.warnings += report.doubts(reading, schema, tally.missing)
        known = set(schema.file_columns)
        extra = {n: None for layout in reading.layouts.values() for n in layout.names if n not in known}
        if extra and schema.indices is None and not self._options.label:
            self.warnings.append(
                f"Left out the columns that the table does not have: {abridged(list(extra))}"
            )

    def _no_rows(self) -> BigsError:
        return BigsError(f"{source_name(self._source)} has no rows of data: it is empty, or only a header.")
