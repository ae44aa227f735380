"""An approximation of each output's Hessian that is cheap to solve with."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from bigs.kernels.layout import Doubles
from bigs.serialization import serializable
from bigs.solvers.curvature import Curvatures

Mask = NDArray[np.bool_]


@serializable
@dataclass(frozen=True, eq=False)
class Preconditioner:
    """Whole matrices for few features. For many, the diagonal after centring, which keeps the rows sparse."""

    centre: Doubles
    """The features' mean, weighted by curvature. About it, they do not interact with the bias."""
    diagonal: Doubles
    matrices: Doubles | None
    """Scaled by `scales` to a unit diagonal. Kept only if the free weights can change."""
    scales: Doubles
    factors: Doubles | None = None
    free: Mask | bool = True
    stiffness: Doubles | float = 0.0

    @staticmethod
    def of(mean: Curvatures, ridge: Doubles, fit_bias: bool) -> "Preconditioner":
        """`ridge` is added to the diagonal, and is positive."""
        squares = mean.squares + ridge
        centre = mean.sums[:, :-1] / squares[:, -1:] * fit_bias
        diagonal = squares.copy()
        diagonal[:, :-1] = np.maximum(squares[:, :-1] - centre * mean.sums[:, :-1], 1e-9 * squares[:, :-1])
        if mean.products is None:
            return Preconditioner(centre, diagonal, None, np.empty(0))
        # A feature that the sample missed gets its true curvature, or its weight would be sent far off.
        sampled = np.diagonal(mean.products, axis1=1, axis2=2)
        scales = 1 / np.sqrt(np.maximum(sampled, mean.squares) + ridge)
        matrices = mean.products * scales[:, :, None].astype(mean.products.dtype)
        matrices *= scales[:, None, :].astype(matrices.dtype)
        if not np.isfinite(matrices).all():
            return Preconditioner(centre, diagonal, None, np.empty(0))
        return Preconditioner(centre, diagonal, matrices, scales)

    def on(self, free: Mask, stiffness: Doubles | None) -> "Preconditioner":
        """For the free weights alone. Without `stiffness`, which adds to the diagonal, they never change."""
        ready = replace(self, free=free, stiffness=0.0 if stiffness is None else stiffness)
        if self.matrices is None:
            return ready
        diagonals = 1 + ready.stiffness * self.scales**2
        factors = np.array([_cholesky(*own) for own in zip(self.matrices, diagonals, free, strict=True)])
        return replace(ready, matrices=None if stiffness is None else self.matrices, factors=factors)

    def centred(self, gradient: Doubles) -> Doubles:
        centred = gradient.copy()
        centred[:, :-1] -= self.centre * gradient[:, -1:]
        return centred * self.free

    def solve(self, gradient: Doubles) -> Doubles:
        if self.factors is None:
            solution = self.centred(gradient) / (self.diagonal + self.stiffness)
            solution[:, -1] -= (self.centre * solution[:, :-1]).sum(axis=1)
            return solution
        scaled = gradient * self.scales * self.free
        unit = np.abs(scaled).max() or 1.0  # keeps it within float32's range
        pairs = zip(self.factors, (scaled / unit).astype(self.factors.dtype), strict=True)
        solved: Doubles = np.array([_solved(factor, row) for factor, row in pairs])
        return solved * self.scales * unit


def _cholesky(matrix: Doubles, diagonal: Doubles, free: Mask) -> Doubles:
    """Duplicated and one-hot columns make it singular but for the ridge, which rounding can undo."""
    from scipy.linalg import LinAlgError, cholesky

    jitter = float(np.finfo(matrix.dtype).eps) ** 0.7
    while True:
        damped = matrix.copy()
        damped[~free], damped[:, ~free] = 0, 0
        np.fill_diagonal(damped, diagonal + jitter)
        try:
            return cholesky(damped.T, overwrite_a=True, check_finite=False).T
        except LinAlgError:
            jitter *= 10


def _solved(factor: Doubles, vector: Doubles) -> Doubles:
    """For one vector, this is several times quicker than `cho_solve`."""
    from scipy.linalg import get_blas_funcs

    (substitute,) = get_blas_funcs(("trsv",), (factor,))
    solved: Doubles = substitute(factor.T, substitute(factor.T, vector, trans=1))
    return solved
