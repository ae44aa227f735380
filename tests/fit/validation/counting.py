"""Which rows a validation class trains on."""

import numpy as np

from bigs.fit.validation.dependence import Dependence
from bigs.fit.validation.periods import Clock, Order
from bigs.model.terms.encoder import Encoder
from bigs.model.terms.plain import terms_of


def counts_of(validation, keys, data, partitions=1):
    """(splits, rows in the order of import): how often each row is trained on."""
    splits, schema = validation.with_values(keys).splits(), data.table.schema
    rows = data.table.rows
    splits = Dependence(rows, order=Order(Clock(), rows)).all_respected_by(splits)
    counts = np.full((len(splits), data.table.rows), -1)
    for span in (span for part in range(partitions) for span in data.table.spans(part, partitions)):
        block = Encoder(schema, terms_of(schema), "rows")(
            data.blocks[span.block].slice(span.start, span.stop)
        )
        counts[:, block.row_numbers] = [split.counts(data.table, block, span.position) for split in splits]
    return counts
