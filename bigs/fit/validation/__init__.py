"""Holding rows out, and scoring them."""
