"""A connection to SQLite whose queries are read to their end.

A cursor that is left open, as in the traceback of a Ctrl-C, would hold its snapshot through later transactions.
"""

import sqlite3
from typing import Any

from bigs.run.store.file import Stamp


class Connection(sqlite3.Connection):
    stamp: Stamp | None = None
    """If the connection takes no locks, the state of the file for which what it reads is true."""
    is_closed = False

    def __init__(self, uri: str) -> None:
        # Transactions are begun by hand: sqlite3 begins none for a read, and never an immediate one.
        super().__init__(uri, uri=True, timeout=0.1, isolation_level=None, check_same_thread=False)
        self.row_factory = sqlite3.Row

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        return self.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        """None if there is no row."""
        return next(iter(self.column(query, *values)), None)

    def change(self, statement: str, *values: object) -> int:
        """How many rows it changed."""
        return self.execute(statement, values).rowcount

    def insert(self, table: str, **row: object) -> int:
        """The new row's id."""
        columns, places = ", ".join(row), ", ".join(f":{name}" for name in row)
        return self.execute(f"INSERT INTO {table} ({columns}) VALUES ({places})", row).lastrowid or 0

    def close(self) -> None:
        super().close()
        self.is_closed = True
