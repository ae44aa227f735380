"""Ways to hold rows out, and the metrics by which they are scored."""

from bigs.modules.validation.methods import Bootstrapping, CrossValidation, Holdout

__all__ = ["Bootstrapping", "CrossValidation", "Holdout"]
