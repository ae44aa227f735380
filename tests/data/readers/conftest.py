import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from bigs.data.readers import MatchedReader, TableReader, sources
from bigs.data.records import Records, concatenate
from bigs.parameters import Entry


@dataclass
class Result:
    reader: object
    blocks: list

    @property
    def schema(self):
        return self.reader.schema

    @property
    def stored(self):
        return concatenate(self.blocks).without_dictionary()

    @property
    def rows(self) -> Records:
        """In input order."""
        return self.stored.take(np.argsort(self.stored.row_numbers))

    @property
    def bits(self):
        blocks = [block.without_dictionary() for block in self.blocks]
        return [[array.tobytes() for array in block.arrays().values()] for block in blocks]

    @property
    def kinds(self):
        return {column.name: column.kind for column in self.schema.columns}

    @property
    def said(self):
        return "\n".join([*getattr(self.reader, "report", []), *self.reader.warnings])


def as_entries(keys):
    return [Entry(key, str(value), "--set") for key, value in keys.items()]


@pytest.fixture(scope="session")
def as_source(tmp_path_factory):
    """Text and bytes become a file; any other source is left as it is."""
    folder, numbers = tmp_path_factory.mktemp("files"), itertools.count()

    def convert(content):
        if not isinstance(content, str | bytes) or content == "-":
            return content
        path = folder / f"data{next(numbers)}.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return convert


@pytest.fixture(scope="session")
def read(as_source):
    def run(content, base=None, scratch=None, on_progress=None, **keys):
        source = as_source(content)
        reader = TableReader(source, as_entries(keys), base=base, scratch=scratch, on_progress=on_progress)
        return Result(reader, list(reader.blocks()))

    return run


@pytest.fixture(scope="session")
def match(as_source):
    def run(content, schema, need_label=False, **keys):
        reader = MatchedReader(as_source(content), as_entries(keys), schema, need_label=need_label)
        return Result(reader, list(reader.records()))

    return run


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_BYTES", 200)
