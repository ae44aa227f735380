"""A class of each kind that users could write against the first release. Never edit one to pass a test."""

import numpy as np

from bigs.modules.learning.sgd import LinearCostFunction, SgdAlgorithm
from bigs.modules.learning.sgd.functions import HuberCostFunction, SquaredCostFunction
from bigs.parameters import parameter


class OwnLoss(LinearCostFunction):
    purpose = "regressor"
    scale: float = parameter(1.0, "Multiplies the loss.", above=0)

    def loss(self, z, y):
        return self.scale * (z - y) ** 2 / 2

    def derivative(self, z, y):
        return self.scale * (z - y)


class LossOnTheBaseClass(SgdAlgorithm):
    def loss(self, z, y):
        return (z - y) ** 2 / 2

    def derivative(self, z, y):
        return z - y


class PoissonCostFunction(LinearCostFunction):
    """Its name and its keys are words that bigs uses, or could come to use."""

    weight = 1.0
    pairs = 2
    link = "mine"
    penalty = 0.0
    formula = "plain"
    text = 0

    def loss(self, z, y):
        return (z * self.weight - y) ** 2 / self.pairs

    def derivative(self, z, y):
        return 2 * self.weight * (z * self.weight - y) / self.pairs


class OtherDefaults(HuberCostFunction):
    epsilon = 100.0


class OverridesTheLoss(SquaredCostFunction):
    def loss(self, z, y):
        return 2 * SquaredCostFunction.loss(self, z, y)

    def derivative(self, z, y):
        return 2 * SquaredCostFunction.derivative(self, z, y)


class OverridesThePrediction(SquaredCostFunction):
    def predict_annotation(self, x, w):
        return np.dot(w, x)


class FiveMethods(SgdAlgorithm):
    def get_number_of_data_items_to_use_during_parameters_initialization(self):
        return 2

    def get_initial_parameters(self, samples):
        return np.zeros(samples.shape[1]) * len(samples)

    def get_cost_gradient(self, x, y, w):
        return (np.dot(w, x) - y) * x

    def predict_annotation(self, x, w):
        return np.dot(w, x)

    def get_cost(self, x, y, w):
        return (np.dot(w, x) - y) ** 2 / 2


class CamelCase(SgdAlgorithm):
    def getCostGradient(self, x, y, w):
        return (self.predictAnnotation(x, w) - y) * x

    def predictAnnotation(self, x, w):
        return np.dot(w, x)
