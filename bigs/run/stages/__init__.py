"""A job's stages as a program: the search over settings, its trials, and their results."""
