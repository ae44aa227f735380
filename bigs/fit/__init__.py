"""From a `FitSpec` to a model: the splits, learning the terms, solving for the weights, and scoring."""
