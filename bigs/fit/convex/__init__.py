"""The convex solver, and what it is given and gives: its start, its penalty and standard errors."""
