"""Users' own cost functions: compiled where numba can, and interpreted otherwise."""
