"""The store: one SQLite file of tables, jobs, tasks and outputs. All SQL is in this package."""

from bigs.store.importing import TableWriter
from bigs.store.jobs import Activity, JobRecord
from bigs.store.store import Store

__all__ = ["Activity", "JobRecord", "Store", "TableWriter"]
