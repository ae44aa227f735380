"""What all the processes that train have in common, and the keys that several share."""

from typing import TYPE_CHECKING, Any, ClassVar, Literal

from bigs.data.table import MAX_PARTITIONS
from bigs.fit.cost_function import SgdAlgorithm
from bigs.parameters import REQUIRED, Configurable, parameter

if TYPE_CHECKING:
    from bigs.fit.spec import Spec


MAX_ITERATIONS = 1_000_000
MAX_INSTANCES = 10**12
MAX_BATCH = 2**20


class Process(Configurable):
    """What `stage.NN.proc` names."""

    other_prefixes: ClassVar[tuple[str, ...]] = ()
    """Beside its simple name, what may stand before its keys."""

    def check(self, algorithm: SgdAlgorithm | None) -> None:
        """Raise a `SettingError` if the values, each valid by itself, cannot go together."""

    def in_force(self, algorithm: SgdAlgorithm | None) -> dict[str, Any]:
        """Every key's value, with the defaults that depend on other keys filled in."""
        return self.values()


class Learner(Process):
    number_of_partitions: int | None = parameter(
        None, "Default: the table's.", at_least=1, at_most=MAX_PARTITIONS
    )
    initial_model: str | None = parameter(None, "A model file to go on from.", sweeps=False)
    seed: int = parameter(0, "The seed of every random choice in training.")

    def options(self, algorithm: SgdAlgorithm | None) -> "Spec":
        raise NotImplementedError

    def cost_defaults(self, cls: type[SgdAlgorithm]) -> dict[str, Any]:
        """The defaults of a cost function that this learner's keys change."""
        return {}

    def in_force(self, algorithm: SgdAlgorithm | None) -> dict[str, Any]:
        options = self.options(algorithm)
        return {
            key: getattr(options, field.attribute, None) if value is None else value
            for (key, value), field in zip(self.values().items(), self.parameters().values(), strict=True)
        }


class ClassKeys(Configurable):
    class_weight: Literal["none", "balanced"] = parameter(
        "none", "balanced makes every class count equally, however few its rows."
    )
    positive_class: str | None = parameter(None, "Train this class against all the others.", sweeps=False)
    classes: tuple[str, ...] = parameter((), "All the classes, for a table that lacks some.", sweeps=False)


class PassKeys(Configurable):
    iterations: int | Literal["auto"] | None = parameter(
        None,
        "auto goes on until the gain falls below tolerance. Default: 1 for textbook, auto for tuned.",
        at_least=1,
        at_most=MAX_ITERATIONS,
    )
    tolerance: float | None = parameter(
        None, "The share of the cost that is not worth gaining. Default: chosen.", at_least=0, below=1
    )
    instances_per_data_partition: int | None = parameter(
        None,
        "Rows drawn per partition and iteration. Default: its training rows.",
        at_least=1,
        at_most=MAX_INSTANCES,
    )
    sampling: Literal["replacement", "shuffle", "sequential"] | None = parameter(
        None, "How rows are drawn. Default: replacement for Sgd's textbook method, else shuffle."
    )
    average: bool | int | None = parameter(
        None,
        "Polyak averaging, or the update at which it starts. Default: false, or chosen if tuned.",
        at_least=0,
    )
    standardize: bool | None = parameter(
        None, "Scale numeric columns to unit variance. Default: true if tuned, except for LIBSVM and k-means."
    )


class StepKeys(Configurable):
    step_size: float | Literal["auto"] = parameter("auto", "η. auto tries several on a sample.", above=0)
    schedule: Literal["constant", "optimal", "invscaling"] | None = parameter(
        None,
        "At update t the step is η, η / (1 + ηγt) or η / t^powerT. Default: constant, or chosen if tuned.",
    )
    power_t: float | None = parameter(
        None,
        "The power of the step's decay. Default: 0.5 for invscaling, 1 for optimal.",
        at_least=0,
        at_most=1,
    )
    batch_size: int | Literal["all"] = parameter(
        1, "Rows per update. all is exact batch gradient descent.", at_least=1, at_most=MAX_BATCH
    )


MAX_CENTROIDS = 10_000
RESTARTS = 10
"""Of k-means, unless it is the textbook's."""


class CentroidKeys(Configurable):
    number_of_centroids: int | Literal["auto"] = parameter(
        REQUIRED,
        "K. auto chooses from 2 to 15, by the silhouette.",
        at_least=1,
        at_most=MAX_CENTROIDS,
    )
    initialization: Literal["kmeans++", "samples", "random"] = parameter(
        "kmeans++", "The first centroids: rows far apart, any distinct rows, or points near the mean."
    )
