"""Linear models and k-means by parallel stochastic gradient descent."""
