"""LIBSVM text: `label index:value index:value ...`."""

import functools
import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from bigs.errors import BigsError
from bigs.modules.data.batch import (
    INDEXED_LABEL,
    MAX_INDEX,
    Batch,
    Entries,
    Layout,
    Piece,
    first_true,
    quoted,
)
from bigs.modules.data.sources import Chunk

_VALUE = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan|inf)"
_LINE_START = re.compile(
    rf"\s*(?:(?:[^\s,;:]+|[\d,]+)\s+)?(?:qid|-?\d+):{_VALUE}(?:\s+\S+:|\s*$|\s+\S+$)".encode()
)
_PAIR = re.compile(rf"(\+?\d+):({_VALUE})", re.IGNORECASE | re.ASCII)
_FLOAT32_MAX = float(np.finfo(np.float32).max)


def looks_like_libsvm(data: bytes) -> bool:
    lines = [line.partition(b"#")[0].strip() for line in data[: 2**16].split(b"\n")[:200]]
    telling = [b" ".join(line.split()[:3]) for line in lines if b":" in line or len(line.split()) > 1]
    pairs = sum(bool(_LINE_START.match(line)) for line in telling)
    return pairs > 0 and pairs >= len(telling) / 2


def libsvm_pieces(file: str, chunks: Iterable[Chunk]) -> Iterator[Piece]:
    layout = Layout(file, "LIBSVM", (INDEXED_LABEL,), has_header=False, is_indexed=True)
    for chunk in chunks:
        yield Piece(layout, functools.partial(_parse, f"{file}, line", chunk))


def _parse(place: str, chunk: Chunk, _numeric: frozenset[str]) -> Batch:
    data = chunk.data.replace(b"\t", b" ")
    text = pl.Series("text", [data]).cast(pl.String).str.split("\n").explode()[:-1]
    if b"#" in data:
        text = text.str.replace("#.*", "")
    if b"q" in data:
        text = text.str.replace(r"(^| )qid:\d+", "")
    text = text.str.strip_chars()
    is_row = (text != "").to_numpy()
    lines = chunk.first_line + np.flatnonzero(is_row)
    text = text.filter(is_row)
    labels, pairs = text.str.splitn(" ", 2).struct.unnest().get_columns()
    if (unlabelled := labels.str.contains(":", literal=True)).any():
        labels, pairs = labels.set(unlabelled, None), text.zip_with(unlabelled, pairs)
    pairs = pairs.fill_null("")
    frame = labels.alias(INDEXED_LABEL).to_frame()
    batch = Batch(frame, place, lines, blank_lines=len(is_row) - len(lines))
    if (several := labels.str.contains(",", literal=True).fill_null(False)).any():
        row = first_true(several)
        raise batch.error(row, f"{quoted(labels[row])} is several labels. Keep one label on each line.")
    entries = _read_pairs(pairs)
    if entries is None:
        raise _first_fault(batch, pairs)
    return Batch(frame, place, lines, _ascending(batch, entries), blank_lines=batch.blank_lines)


def _read_pairs(pairs: pl.Series) -> Entries | None:
    """None if any pair is faulty. To polars, the pairs are CSV rows that end in a space."""
    starts = np.zeros(len(pairs) + 1, np.int64)
    np.cumsum(pairs.str.count_matches(":", literal=True).to_numpy(), out=starts[1:])
    text = io.BytesIO()
    text.write(b"0:0 ")  # polars takes the number of cells from the first row.
    pairs.to_frame().write_csv(text, include_header=False, line_terminator=" ", quote_style="never")
    try:
        schema = {"index": pl.UInt32, "value": pl.Float64}
        frame = pl.read_csv(
            text.getvalue(), has_header=False, schema=schema, separator=":", eol_char=" ", quote_char=None
        )[1:]
    except pl.exceptions.PolarsError:
        return None
    if frame["index"].has_nulls():
        frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if frame.height != starts[-1] or frame["index"].has_nulls():
        return None
    indices, values = frame["index"].to_numpy(), frame["value"].cast(pl.Float32).to_numpy()
    if indices.max(initial=0) > MAX_INDEX or not np.isfinite(values).all():
        return None
    return Entries(starts, indices, values)


def _first_fault(batch: Batch, pairs: pl.Series) -> BigsError:
    for row, line in enumerate(pairs):
        for pair in filter(None, line.split(" ")):
            match = _PAIR.fullmatch(pair)
            if not match:
                return batch.error(
                    row,
                    f"{quoted(pair)} is not index:value, such as 3:0.5. Mend the line, or set parser if the "
                    "file is not LIBSVM.",
                )
            if float(match[1]) > MAX_INDEX:
                message = (
                    f"the index of {quoted(pair)} is past the limit of {MAX_INDEX:,}. Renumber the features."
                )
                return batch.error(row, message)
            if not abs(float(match[2])) <= _FLOAT32_MAX:
                return batch.error(
                    row, f"the value of {quoted(pair)} must be a finite number within ±3.4e38."
                )
    return batch.error(0, "the pairs from here on are not all index:value, such as 3:0.5.")


def _ascending(batch: Batch, entries: Entries) -> Entries:
    starts, indices, values = entries
    is_ordered = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=is_ordered[1:-1])
    is_ordered[starts] = True
    if is_ordered.all():
        return entries
    keys = np.repeat(np.arange(len(batch)) << 32, np.diff(starts)) + indices
    order = np.argsort(keys)
    keys = keys[order]
    if (repeated := keys[1:] == keys[:-1]).any():
        row, index = divmod(int(keys[first_true(repeated)]), 2**32)
        raise batch.error(row, f"index {index} occurs twice. Keep one of its values.")
    return Entries(starts, indices[order], values[order])
