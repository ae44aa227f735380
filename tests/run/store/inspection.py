"""Looking into a store, and tampering with it, from outside."""

import sqlite3
from contextlib import closing


def sql(path, statement, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as connection:
        return connection.execute(statement, parameters).fetchall()


def count(path, table):
    return sql(path, f"SELECT count(*) FROM {table}")[0][0]


def assert_whole(path):
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(path, "PRAGMA foreign_key_check") == []


def flip_a_bit(path, table, column, position):
    """In the table's first row."""
    ((row, value),) = sql(path, f"SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL LIMIT 1")
    damaged = bytearray(value)
    damaged[position] ^= 1
    sql(path, f"UPDATE {table} SET {column} = ? WHERE rowid = ?", damaged, row)


def bytes_on_disk(path):
    return sum(file.stat().st_size for file in path.parent.glob(path.name + "*"))
