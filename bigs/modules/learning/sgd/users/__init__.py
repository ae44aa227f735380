"""Running users' own cost functions: compiled where numba can, and interpreted otherwise."""

from bigs.modules.learning.sgd.users.losses import own_loss
from bigs.modules.learning.sgd.users.methods import Methods
from bigs.modules.learning.sgd.users.telling import how_it_runs

__all__ = ["Methods", "how_it_runs", "own_loss"]
