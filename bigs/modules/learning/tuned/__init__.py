"""The tuned method for linear models. docs/method.md explains it."""
