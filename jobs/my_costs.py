"""Two cost functions of your own, as custom-iris.job uses them. See docs/cost-functions.md."""

import math

import numpy as np

from bigs.modules.learning.sgd import LinearCostFunction, SgdAlgorithm


class SmoothHinge(LinearCostFunction):
    """The short way, for a linear model: a loss and its derivative in z. bigs adds the penalty."""

    purpose = "classifier"
    width = 1.0  # of the rounded corner; set by stage.NN.SmoothHinge.width

    def loss(self, z, y):
        shortfall = max(1 - y * z, 0.0)
        if shortfall < self.width:
            return shortfall**2 / (2 * self.width)
        return shortfall - self.width / 2

    def derivative(self, z, y):
        return -y * min(max(1 - y * z, 0.0) / self.width, 1.0)


def sigmoid(z):
    return (1 + math.tanh(z / 2)) / 2


class Logistic(SgdAlgorithm):
    """The general way, for any model: the gradient in w. This is logistic regression for two classes."""

    purpose = "classifier"
    gamma = 0.0001

    def get_initial_parameters(self, samples):
        return np.zeros(samples.shape[1])

    def get_cost_gradient(self, x, y, w):
        return -y * sigmoid(-y * np.dot(w, x)) * x + self.gamma * w

    def predict_annotation(self, x, w):
        return 1.0 if np.dot(w, x) > 0 else -1.0

    def get_cost(self, x, y, w):
        return np.logaddexp(0.0, -y * np.dot(w, x)) + self.gamma * np.dot(w, w) / 2
