"""Checks of a model on labelled rows: by segment, and against another model."""
