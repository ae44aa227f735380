"""The cost function of k-means."""

from typing import Literal

import numpy as np

from bigs.custom.base import SgdAlgorithm
from bigs.kernels.layout import Doubles
from bigs.parameters import REQUIRED, Configurable, parameter

MAX_CENTROIDS = 10_000


class CentroidKeys(Configurable):
    number_of_centroids: int = parameter(REQUIRED, "K.", at_least=1, at_most=MAX_CENTROIDS)
    initialization: Literal["kmeans++", "samples", "random"] = parameter(
        "kmeans++", "The first centroids: rows far apart, any distinct rows, or points near the mean."
    )


class KmeansCostFunction(CentroidKeys, SgdAlgorithm):
    """k-means: ½ minₖ ‖x − wₖ‖², where the centroids wₖ are the columns of w."""

    purpose = "unsupervised"

    def get_cost_gradient(self, x: Doubles, y: float, w: Doubles) -> Doubles:
        gradient, nearest = np.zeros_like(w), int(self.predict_annotation(x, w))
        gradient[:, nearest] = w[:, nearest] - x
        return gradient

    def predict_annotation(self, x: Doubles, w: Doubles) -> float:
        return float(np.square(w.T - x).sum(axis=1).argmin())

    def get_initial_parameters(self, samples: Doubles) -> Doubles:
        return samples.T.copy()

    def get_number_of_data_items_to_use_during_parameters_initialization(self) -> int:
        return self.number_of_centroids

    def get_cost(self, x: Doubles, y: float, w: Doubles) -> float:
        return float(np.square(w.T - x).sum(axis=1).min() / 2)
