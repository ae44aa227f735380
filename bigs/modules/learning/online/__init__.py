"""Learners that have an update of their own."""

from bigs.modules.learning.online.processes import (
    BernoulliNaiveBayes,
    MultinomialNaiveBayes,
    OnlineKmeans,
    PassiveAggressiveClassifier,
    PassiveAggressiveRegressor,
)

__all__ = [
    "BernoulliNaiveBayes",
    "MultinomialNaiveBayes",
    "OnlineKmeans",
    "PassiveAggressiveClassifier",
    "PassiveAggressiveRegressor",
]
