"""Parallel SGD: every partition descends from the same weights, and the results are merged."""
