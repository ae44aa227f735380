"""Store format 3. A change here needs a new `FORMAT`, and a way to open the old one."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

APPLICATION_ID = int.from_bytes(b"BIGS")
FORMAT = 3
PAGE_SIZE = 65536

metadata = MetaData()

imports = Table(
    "imports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("writer", Text),  # The process that is still adding blocks, if any.
    Column("began", Double, nullable=False),
    sqlite_autoincrement=True,
)

blocks = Table(
    "blocks",
    metadata,
    Column("id", Integer, primary_key=True),  # Never reused, so it can key a cache.
    Column("import_id", ForeignKey("imports.id"), nullable=False, index=True),
    Column("data", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("is_current", Boolean, nullable=False),
    Column("outline", Text, nullable=False),  # The `Table`, as JSON.
    Index("one_current_version", "name", unique=True, sqlite_where=text("is_current")),
    sqlite_autoincrement=True,
)

version_imports = Table(
    "version_imports",
    metadata,
    Column("version", ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True),
    Column("import_id", ForeignKey("imports.id"), primary_key=True),
    sqlite_with_rowid=False,
)

jobs = Table(
    "jobs",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("state", Text, nullable=False, server_default="loaded", index=True),
    Column("submission", Integer, nullable=False, server_default="0"),
    Column("round", Integer, nullable=False, server_default="0"),  # Goes on counting through restarts.
    Column("submitted", Double),
    Column("ended", Double, index=True),
    Column("error", Text),
    Column("fingerprint", Text),  # Of the plan and the table versions: a job resumes only on the same.
    Column("platform", Text),
    Column("activities", Integer, nullable=False, server_default="0"),
    Column("notes", Text, nullable=False, server_default="[]"),
    Column("progress", Text, nullable=False, server_default="{}"),
    Column("carried", LargeBinary),  # The last `Step.state`.
    CheckConstraint("state IN ('loaded', 'running', 'done', 'failed', 'cancelled')"),
    CheckConstraint("(state = 'failed') = (error IS NOT NULL)"),
    CheckConstraint("(state = 'loaded') = (submitted IS NULL)"),
    CheckConstraint("(state IN ('loaded', 'running')) = (ended IS NULL)"),
    sqlite_autoincrement=True,
)


def _job(*, primary_key: bool = False) -> Column[int]:
    key = ForeignKey("jobs.number", ondelete="CASCADE")
    return Column("job", Integer, key, nullable=False, primary_key=primary_key)


# Not columns of `jobs`, because SQLite rewrites a job's whole row in every round.
definitions = Table(
    "definitions",
    metadata,
    _job(primary_key=True),
    Column("definition", Text, nullable=False),
    Column("plan", LargeBinary),
)

# Only running jobs have pins, and a pinned version cannot be deleted.
pins = Table(
    "pins",
    metadata,
    _job(primary_key=True),
    Column("version", ForeignKey("versions.id"), primary_key=True),
    sqlite_with_rowid=False,
)

workers = Table(
    "workers",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("process", Text, nullable=False),
    Column("drives_cluster", Boolean, nullable=False),
    Column("lease", Double, nullable=False),
    Column("heartbeat", Double, nullable=False),
)

works = Table(
    "works",
    metadata,
    _job(primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("table_name", Text, nullable=False),
    Column("partitions", Integer, nullable=False),
    Column("request", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

MERGE = -1
"""The `work` and `partition` of the task that ends a round."""

# Only the tasks of each job's current round.
tasks = Table(
    "tasks",
    metadata,
    Column("id", Integer, primary_key=True),
    _job(),
    Column("round", Integer, nullable=False),
    Column("work", Integer, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("deaths", Integer, nullable=False, server_default="0"),
    Column("holder", ForeignKey("workers.id")),
    Column("done_by", Text),
    Column("began", Double),
    Column("ended", Double),
    Column("result", LargeBinary),
    UniqueConstraint("job", "work", "partition"),
    Index("tasks_by_state", "job", "state"),
    CheckConstraint("state = 'waiting' OR state = 'ready' OR state = 'held' OR state = 'done'"),
    CheckConstraint("(state = 'held') = (holder IS NOT NULL)"),
    CheckConstraint("(state = 'done') = (result IS NOT NULL)"),
    CheckConstraint(f"state != CASE work WHEN {MERGE} THEN 'done' ELSE 'waiting' END"),
)

LAST_RESULT_READIES_MERGE = f"""
CREATE TRIGGER last_result_readies_merge AFTER UPDATE OF result ON tasks
WHEN NOT EXISTS (SELECT 1 FROM tasks WHERE job = new.job AND state = 'ready')
 AND NOT EXISTS (SELECT 1 FROM tasks WHERE job = new.job AND state = 'held')
BEGIN
    UPDATE tasks SET state = 'ready' WHERE job = new.job AND work = {MERGE} AND partition = {MERGE};
END
"""

activities = Table(
    "activities",
    metadata,
    _job(primary_key=True),
    Column("round", Integer, primary_key=True),
    Column("work", Integer, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("done_by", Text, nullable=False),
    Column("began", Double, nullable=False),
    Column("ended", Double, nullable=False),
    sqlite_with_rowid=False,
)

outputs = Table(
    "outputs",
    metadata,
    Column("id", Integer, primary_key=True),
    _job(),
    Column("stage", Integer, nullable=False),
    Column("name", Text, nullable=False),
    Column("output_table", Text),
    Column("content", LargeBinary, nullable=False),
    UniqueConstraint("job", "stage", "name"),
)

# The large runs of payloads, in pieces.
runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    _job(),
    Column("purpose", Text, nullable=False),
    Column("output", ForeignKey("outputs.id", ondelete="CASCADE"), index=True),
    Column("digest", LargeBinary, nullable=False),
    Column("start", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
    Index("runs_by_digest", "job", "purpose", "output", "digest", "start"),
    CheckConstraint("purpose IN ('plan', 'round', 'output')"),
    CheckConstraint("(purpose = 'output') = (output IS NOT NULL)"),
)
