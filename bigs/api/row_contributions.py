"""Why a model predicts each row as it does: the parts that add up to its z."""

from collections.abc import Iterator

import numpy as np

from bigs.api.predictions import Lines, Sheet
from bigs.api.scoring import Scoring
from bigs.model.contributions import Contributions
from bigs.model.inference import BIAS

BOUNDS, OFFSET = "(bounds)", "(offset)"


def contribution_sheet(scoring: Scoring) -> Sheet:
    model = scoring.model
    contributions, roles = Contributions(model), model.schema.roles
    names = [*contributions.names, BIAS]
    names += [BOUNDS] if model.bounds else []
    names += [OFFSET] if roles.offset or roles.exposure else []

    def batches() -> Iterator[Lines]:
        for block, predictions, kept in scoring.batches(len(names)):
            terms, biases = contributions.of(block.rows)
            z = terms.sum(axis=0) + biases
            clipped = [model.bounded(z) - z] if model.bounds else []
            offsets = [] if block.roles.total_offsets is None else [block.roles.total_offsets]
            # Adding 0 turns -0.0 into 0.0.
            yield Lines(kept, predictions, np.vstack([terms, biases, *clipped, *offsets]).T + 0.0)

    return Sheet(model.target, batches(), scoring.keep, names, numbers_first=True)
