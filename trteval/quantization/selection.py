"""Choose the convolutions that stay in float: those that do the most harm for their cost."""

from collections.abc import Collection, Mapping

from trteval.quantization.layout import Layout

# The cost of one more border between a float and an INT8 layer, as a share of all the harm.
_BORDER_PRICE = 0.005


def choose_int8(
    layout: Layout, harm: Mapping[str, float], least_share: float, start: Collection[int] | None
) -> set[int]:
    """Return convolutions of `start` (by default all) to float, down to `least_share` of the work.

    A step takes one convolution, or two or three linked ones, so that it can close a gap between
    float regions.
    """
    total = sum(harm.values()) or 1.0
    worth = {conv.at: harm[conv.output] / total for conv in layout.convs}
    links = {frozenset(link) for link in layout.links}
    chains = {one | other for one in links for other in links if one & other}
    steps = sorted(map(sorted, chains | {frozenset([at]) for at in worth}))
    int8 = set(worth if start is None else start)

    def gain(step: list[int]) -> float:
        added_borders = layout.borders(int8.difference(step)) - layout.borders(int8)
        return (sum(worth[at] for at in step) - _BORDER_PRICE * added_borders) / layout.share(step)

    while possible := [
        step
        for step in steps
        if int8.issuperset(step) and layout.share(int8.difference(step)) >= least_share
    ]:
        if gain(best := max(possible, key=gain)) <= 0:
            break
        int8.difference_update(best)
    return int8
