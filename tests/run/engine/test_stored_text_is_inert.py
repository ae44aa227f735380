"""What a store holds is run only by the commands that are documented to run it."""

import bigs
from tests.run.engine.real_jobs import OWN_COST, TEXTBOOK, USERS, finished, submitted
from tests.run.store.inspection import assert_whole

READ_EVERYTHING = """
import io, sys, bigs
with bigs.Store("bigs.db") as store:
    store.tables(), store.table("rows"), store.jobs(), store.status(1), store.summary(1)
    store.report(1, to=io.BytesIO())
    store.output(1, 1, "numpy", to=io.BytesIO())
    store.output(1, 1, "model", to="own.model")
    bigs.Model.load("own.model").parameters
    print("all read", file=sys.stderr)
    store.work()
"""


def test_a_worker_imports_a_jobs_class_and_reading_its_results_does_not(tmp_path, spawn):
    path = submitted(tmp_path / "bigs.db")
    (tmp_path / "own_cost.py").write_text(OWN_COST + "\nprint('imported')\n")
    (tmp_path / "own.job").write_text(USERS)
    with bigs.Store(path) as store:
        store.run(tmp_path / "own.job")
        store.submit(store.load_job(tmp_path / "own.job"))
    said = spawn("-c", READ_EVERYTHING, cwd=tmp_path).communicate(timeout=120)[0]
    assert said.splitlines()[:2] == ["all read", "imported"]


def test_a_columns_name_is_neither_sql_nor_a_path(tmp_path):
    names = ["x'); DROP TABLE jobs; --", "../up"]
    (folder := tmp_path / "inner").mkdir()
    lines = [",".join([*names, "y"]), *(f"{row},{row % 7},{row % 2}" for row in range(30))]
    (folder / "odd.csv").write_text("\n".join(lines))
    (folder / "odd.job").write_text(TEXTBOOK)
    with bigs.Store(folder / "bigs.db") as store:
        store.import_file(folder / "odd.csv", "rows", keys={"separator": ","})
        store.submit(store.load_job(folder / "odd.job"))
        finished(store.path)
        assert store.model(1).features == names
    assert_whole(store.path)
    assert list(tmp_path.iterdir()) == [folder]
