"""Choose the convolutions that stay in float: the regions that do the most harm for their cost."""

import fnmatch
import itertools
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from trteval.boxes import Floats
from trteval.errors import InputError, examples
from trteval.model.onnx_file import OnnxFile
from trteval.model.topology import Topology
from trteval.quantization.cost import Choices, CostModel

# A region is worth this share of the harm for each share of INT8's gain in speed that it gives up.
# The price falls with the least share, since a low one asks for accuracy.
_PRICE = 0.15
# One layer that ruins the model must not make the harm of all the others look small.
_MOST_HARM = 0.02
_BEAM = 12
_LONGEST_RUN = 12  # convolutions


def choose_int8(
    costs: CostModel,
    harm: Callable[[Choices], Floats],
    start: Choices,
    least_share: float,
    most_borders: int | None = None,
) -> Choices:
    """Return regions of `start` to float while that pays, by a beam search within both bounds."""
    everything = np.ones_like(start)
    total = min(float(harm(everything)), _MOST_HARM) or 1
    gain = max(1 - float(costs.time(everything)), 0.05)
    cap = np.inf if most_borders is None else max(most_borders, int(costs.borders(start)))

    def badness(choices: Choices) -> Floats:
        price = _PRICE * least_share**2 / gain
        return np.asarray(harm(choices) / total + price * costs.time(choices))

    regions, beam, best = _regions(costs), start[None], start
    while len(beam):
        grown = beam[:, None] & ~regions
        grown = grown[(beam @ regions.T) & (badness(grown) < badness(beam)[:, None])]
        grown = grown[(costs.share(grown) >= least_share) & (costs.borders(grown) <= cap)]
        grown = np.unique(grown[grown.any(1)], axis=0)
        best = min(
            [best, *grown[np.argsort(badness(grown))[:1]]], key=lambda one: float(badness(one))
        )
        # Half lead so far, and half have gained the most for the work that they have used up.
        gained = badness(start) - badness(grown)
        thrift = gained / (costs.share(start) - costs.share(grown))
        leaders = [np.argsort(-merit, kind="stable")[:_BEAM] for merit in (gained, thrift)]
        beam = grown[np.union1d(*leaders)]
    return best


def _regions(costs: CostModel) -> Choices:
    """Each convolution, any two or three that are linked, and each run of them in graph order."""
    count, links = len(costs.places), set(map(frozenset, costs.links.tolist()))
    sets = {one | other for one, other in itertools.product(links, links) if one & other}
    for first in range(count):
        ends = range(first + 1, min(first + _LONGEST_RUN, count) + 1)
        sets |= {frozenset(range(first, end)) for end in ends}
    return np.array([np.isin(np.arange(count), one) for one in sorted(map(sorted, sets))])


def held_in_float(model: OnnxFile, patterns: Sequence[str]) -> set[str]:
    """The names of the convolutions that --keep-float matches."""
    names, held = Topology(model.proto.graph).convolution_names, set()
    for pattern in patterns:
        if not (found := _matching(names, pattern)):
            raise InputError(
                f"--keep-float {pattern}: no convolution of {model.path} matches it. They have "
                f"names such as {examples(names, 3)}; `quantize --json` lists them all."
            )
        held.update(found)
    if patterns and held.issuperset(names):
        raise InputError("--keep-float matches every convolution. For that, use --precision fp16.")
    return held


def shortest_patterns(names: Sequence[str], wanted: set[str]) -> list[str]:
    """Give few patterns for --keep-float that match just the `wanted` ones of these names."""
    found = {name: {name} for name in names if name in wanted}
    for parts in [name.strip("/").split("/") for name in found]:
        for start, end in itertools.combinations(range(len(parts) + 1), 2):
            if (matched := set(_matching(names, text := "/".join(parts[start:end])))) <= wanted:
                found[text] = matched
    patterns, left = [], set(wanted)
    while left:
        patterns.append(max(found, key=lambda text: (len(found[text] & left), -len(text))))
        left -= found[patterns[-1]]
    return patterns


def _matching(names: Sequence[str], pattern: str) -> list[str]:
    """A whole name; else whole parts of one, with wildcards; else a regular expression."""
    parts = f"*/{pattern.strip('/')}/*"
    found = [name for name in names if name == pattern]
    found = found or [name for name in names if fnmatch.fnmatchcase(f"/{name}/", parts)]
    with suppress(re.error):
        found = found or [name for name in names if re.search(pattern, name)]
    return found
