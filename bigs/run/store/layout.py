"""Store format 3, and the way to it from the older ones. A change here needs a new `FORMAT`."""

APPLICATION_ID = int.from_bytes(b"BIGS")
FORMAT = 3
PAGE_SIZE = 65536
MERGE = -1
"""The `work` and `partition` of the task that ends a round."""

MIGRATION = f"PRAGMA user_version = {FORMAT}"
"""Formats 1 and 2 had the same tables. Their blocks and models stay, and are read as they are."""

_JOB = "job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE"

SCRIPT = f"""
PRAGMA page_size = {PAGE_SIZE};
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};

CREATE TABLE imports (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    writer TEXT,  -- The process that is still adding blocks, if any.
    began DOUBLE NOT NULL
);

CREATE TABLE blocks (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,  -- Never reused, so it can key a cache.
    import_id INTEGER NOT NULL REFERENCES imports,
    data BLOB NOT NULL
);
CREATE INDEX ix_blocks_import_id ON blocks (import_id);

CREATE TABLE versions (
    id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    is_current BOOLEAN NOT NULL,
    outline TEXT NOT NULL  -- The `Table`, as JSON.
);
CREATE UNIQUE INDEX one_current_version ON versions (name) WHERE is_current;

CREATE TABLE version_imports (
    version INTEGER NOT NULL REFERENCES versions ON DELETE CASCADE,
    import_id INTEGER NOT NULL REFERENCES imports,
    PRIMARY KEY (version, import_id)
) WITHOUT ROWID;

CREATE TABLE jobs (
    number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'loaded',
    submission INTEGER NOT NULL DEFAULT '0',
    round INTEGER NOT NULL DEFAULT '0',  -- Goes on counting through restarts.
    submitted DOUBLE,
    ended DOUBLE,
    error TEXT,
    fingerprint TEXT,  -- Of the plan and the table versions: a job resumes only on the same.
    platform TEXT,
    activities INTEGER NOT NULL DEFAULT '0',
    notes TEXT NOT NULL DEFAULT '[]',
    progress TEXT NOT NULL DEFAULT '{{}}',
    carried BLOB,  -- The last `Step.state`.
    CHECK (state IN ('loaded', 'running', 'done', 'failed', 'cancelled')),
    CHECK ((state = 'failed') = (error IS NOT NULL)),
    CHECK ((state = 'loaded') = (submitted IS NULL)),
    CHECK ((state IN ('loaded', 'running')) = (ended IS NULL))
);
CREATE INDEX ix_jobs_ended ON jobs (ended);
CREATE INDEX ix_jobs_state ON jobs (state);

-- Not columns of `jobs`, because SQLite rewrites a job's whole row in every round.
CREATE TABLE definitions (
    {_JOB} PRIMARY KEY,
    definition TEXT NOT NULL,
    plan BLOB
);

-- Only running jobs have pins, and a pinned version cannot be deleted.
CREATE TABLE pins (
    {_JOB},
    version INTEGER NOT NULL REFERENCES versions,
    PRIMARY KEY (job, version)
) WITHOUT ROWID;

CREATE TABLE workers (
    id INTEGER NOT NULL PRIMARY KEY,
    name TEXT NOT NULL,
    process TEXT NOT NULL,
    drives_cluster BOOLEAN NOT NULL,
    lease DOUBLE NOT NULL,
    heartbeat DOUBLE NOT NULL
);

CREATE TABLE works (
    {_JOB},
    number INTEGER NOT NULL,
    table_name TEXT NOT NULL,
    partitions INTEGER NOT NULL,
    request BLOB NOT NULL,
    PRIMARY KEY (job, number)
) WITHOUT ROWID;

-- Only the tasks of each job's current round.
CREATE TABLE tasks (
    id INTEGER NOT NULL PRIMARY KEY,
    {_JOB},
    round INTEGER NOT NULL,
    work INTEGER NOT NULL,
    partition INTEGER NOT NULL,
    state TEXT NOT NULL,
    deaths INTEGER NOT NULL DEFAULT '0',
    holder INTEGER REFERENCES workers,
    done_by TEXT,
    began DOUBLE,
    ended DOUBLE,
    result BLOB,
    UNIQUE (job, work, partition),
    CHECK (state = 'waiting' OR state = 'ready' OR state = 'held' OR state = 'done'),
    CHECK ((state = 'held') = (holder IS NOT NULL)),
    CHECK ((state = 'done') = (result IS NOT NULL)),
    CHECK (state != CASE work WHEN {MERGE} THEN 'done' ELSE 'waiting' END)
);
CREATE INDEX tasks_by_state ON tasks (job, state);

CREATE TRIGGER last_result_readies_merge AFTER UPDATE OF result ON tasks
WHEN NOT EXISTS (SELECT 1 FROM tasks WHERE job = new.job AND state = 'ready')
 AND NOT EXISTS (SELECT 1 FROM tasks WHERE job = new.job AND state = 'held')
BEGIN
    UPDATE tasks SET state = 'ready' WHERE job = new.job AND work = {MERGE} AND partition = {MERGE};
END;

CREATE TABLE activities (
    {_JOB},
    round INTEGER NOT NULL,
    work INTEGER NOT NULL,
    partition INTEGER NOT NULL,
    done_by TEXT NOT NULL,
    began DOUBLE NOT NULL,
    ended DOUBLE NOT NULL,
    PRIMARY KEY (job, round, work, partition)
) WITHOUT ROWID;

CREATE TABLE outputs (
    id INTEGER NOT NULL PRIMARY KEY,
    {_JOB},
    stage INTEGER NOT NULL,
    name TEXT NOT NULL,
    output_table TEXT,
    content BLOB NOT NULL,
    UNIQUE (job, stage, name)
);

-- The large runs of payloads, in pieces.
CREATE TABLE runs (
    id INTEGER NOT NULL PRIMARY KEY,
    {_JOB},
    purpose TEXT NOT NULL,
    output INTEGER REFERENCES outputs ON DELETE CASCADE,
    digest BLOB NOT NULL,
    start INTEGER NOT NULL,
    data BLOB NOT NULL,
    CHECK (purpose IN ('plan', 'round', 'output')),
    CHECK ((purpose = 'output') = (output IS NOT NULL))
);
CREATE INDEX ix_runs_output ON runs (output);
CREATE INDEX runs_by_digest ON runs (job, purpose, output, digest, start);
COMMIT;
"""
