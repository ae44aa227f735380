"""Telling the user whether their class was compiled."""

from bigs.kernels.layout import Doubles
from bigs.modules.learning.sgd.algorithm import SgdAlgorithm, is_custom, lacks
from bigs.modules.learning.sgd.users.losses import FORMULAS
from bigs.modules.learning.sgd.users.obstacles import Obstacle
from bigs.modules.learning.sgd.users.snapshot import Snapshot

_LOOPS = {"get_cost_gradient": "descend", "predict_annotation": "predictions", "get_cost": "costs"}


def how_it_runs(algorithm: SgdAlgorithm, weights: Doubles | None = None) -> str:
    """One sentence. `weights` are the initial ones of a class with the five methods."""
    compiled, name = Snapshot(algorithm).compiled, type(algorithm).__name__
    results: dict[str, object]
    if is_custom(algorithm):
        dimensions = 1 if weights is None else weights.ndim
        results = {
            m: compiled.loop(loop, dimensions) for m, loop in _LOOPS.items() if not lacks(algorithm, m)
        }
    else:
        results = {method: compiled.address(method) for method in FORMULAS}
    obstacles = {method: result for method, result in results.items() if isinstance(result, Obstacle)}
    if not obstacles:
        return f"{name} is compiled: numba supports all of its code."
    which = " and ".join(obstacles)
    verb = "is" if len(obstacles) == 1 else "are"
    subject = f"{name} is" if len(obstacles) == len(results) else f"{name}'s {which} {verb}"
    return f"{subject} interpreted, which is slower, because {next(iter(obstacles.values())).reason}."
