"""A model as one SELECT, which predicts from a table's columns in their own units."""

from bigs.model.sql.prediction import to_sql

__all__ = ["to_sql"]
