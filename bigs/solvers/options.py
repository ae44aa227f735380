"""How one setting is trained: a learner's keys, with every default filled in."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Literal

from bigs.kernels.layout import StepKind
from bigs.model.trained import Form

if TYPE_CHECKING:
    from bigs.custom.base import SgdAlgorithm


Sampling = Literal["replacement", "shuffle", "sequential"]
Schedule = Literal["constant", "optimal", "invscaling"]
Method = Literal["textbook", "tuned"]


@dataclass(frozen=True, eq=False)
class Recipe:
    """A field named as a learner's key holds that key's value. None leaves the choice to training."""

    algorithm: "SgdAlgorithm"
    cost_function: str
    """The name by which a model finds its `algorithm` again."""
    form: Form = "linear"
    has_optimum: bool = False
    """Whether training is to go on to an optimum, and can tell that it has arrived."""
    method: Method = "textbook"
    step_size: float | Literal["auto"] = "auto"
    iterations: int | Literal["auto"] = 1
    tolerance: float | None = None
    instances_per_data_partition: int | None = None
    number_of_partitions: int | None = None
    sampling: Sampling = "shuffle"
    schedule: Schedule | None = None
    power_t: float | None = None
    average: bool | int | None = None
    batch_size: int | Literal["all"] = 1
    standardize: bool | None = None
    fit_bias: bool = True
    penalize_bias: bool = False
    class_weight: Literal["none", "balanced"] = "none"
    positive_class: str | None = None
    classes: tuple[str, ...] = ()
    seed: int = 0
    step_kind: StepKind = StepKind.SCHEDULED
    # k-means
    hessian: bool = False
    aggregation: Literal["hungarian", "average"] = "average"
    restarts: int = 1
    # Naive Bayes
    counts: Literal["multinomial", "bernoulli"] | None = None
    smoothing: float = 1.0
    threshold: float | None = None

    @staticmethod
    def of(given: object, **defaults: Any) -> "Recipe":
        """From the attributes of `given` that are set, and else from `defaults`."""
        values = {field.name: getattr(given, field.name, None) for field in fields(Recipe)}
        return Recipe(**defaults | {name: value for name, value in values.items() if value is not None})
