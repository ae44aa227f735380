import pytest

from bigs.run.store import StoreFile


@pytest.fixture
def store(tmp_path):
    with StoreFile(tmp_path / "bigs.db", create=True) as store:
        yield store
