"""Find the convolutions that only feed outputs which are not scored, such as masks or landmarks."""

from pathlib import Path

import numpy as np

from trteval.model.edit import needed_nodes
from trteval.model.head import Head
from trteval.model.parts import Tensors, open_part
from trteval.quantization.cost import Choices
from trteval.quantization.layout import Layout


def scored_convolutions(
    layout: Layout, head: Head, has_more: bool, blank: Tensors, path: Path
) -> Choices:
    """Say for each convolution whether the boxes or the scores depend on it.

    The model `has_more` if it gives anything besides those.
    """
    topology = layout.topology
    ends = [topology.nodes[at].output[0] for at in topology.convolutions_before(head.output)]
    if has_more:
        # The branches are joined in one table, so change each to see which columns it fills.
        given = blank | open_part(layout.model, blank, ends, path)(blank)
        tail = open_part(layout.model, given, [head.output], path)
        axis = 1 if head.transposed else 2
        usual, *changed = (
            tail(given | change)[head.output].take(head.scored_columns, axis)
            for change in [{}, *({name: 1 - given[name]} for name in ends)]
        )
        pairs = zip(ends, changed, strict=True)
        ends = [name for name, table in pairs if not np.array_equal(table, usual)]
    return np.isin([conv.at for conv in layout.convs], needed_nodes(topology.nodes, ends))
