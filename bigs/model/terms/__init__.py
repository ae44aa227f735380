"""The fitted map from a table's columns to a model's features."""
