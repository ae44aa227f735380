"""scikit-learn estimators that train as a job does, on data in memory."""

from bigs.errors import require_extra

require_extra("sklearn", "sklearn", "bigs.sklearn")

from bigs.sklearn._kmeans import BigsKMeans  # noqa: E402
from bigs.sklearn._linear import BigsClassifier, BigsRegressor  # noqa: E402

__all__ = ["BigsClassifier", "BigsKMeans", "BigsRegressor"]
