import pytest

from bigs.store import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "bigs.db", create=True) as store:
        yield store
