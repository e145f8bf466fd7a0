"""The estimate of an engine's time, and the choice of float layers by it."""

import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.support.tiny import tiny_model
from trteval.backends.layer_times import LayerTime
from trteval.model.onnx_file import load_onnx
from trteval.quantization.float_model import FloatModel
from trteval.quantization.selection import choose_int8
from trteval.synthetic import MODEL_PATH


@pytest.fixture
def costs():
    return FloatModel(load_onnx(Path(tiny_model())), None).costs


def all_but(costs, *names):
    return ~np.isin(costs.names, [f"{name}_raw" for name in names])


def test_work_and_borders_are_counted(costs):
    assert costs.macs[0] == 8 * 3 * 8 * 8 * 64
    assert costs.macs[costs.names.index("deep_raw")] == 8 * 4 * 9 * 4  # it has two groups
    # The stem feeds the branch and, by the skip, `down`. That is one tensor of 8 x 8 x 8.
    assert costs.borders(all_but(costs, "stem")) == 2
    assert costs.border_bytes(all_but(costs, "stem")) == 512 * (1 + 2)
    assert costs.time(~all_but(costs)) == pytest.approx(1)


def test_a_border_on_a_large_tensor_costs_more():
    costs = FloatModel(load_onnx(MODEL_PATH), None).costs
    alone = ~np.eye(len(costs.names), dtype=bool)
    first, last = alone[0], alone[-1]
    assert costs.borders(first) == costs.borders(last) == 1
    assert costs.border_bytes(first) > 20 * costs.border_bytes(last)
    assert costs.time(last) < costs.time(first) < costs.time(first, "fp32")


@pytest.mark.parametrize(("least", "most_borders"), [(0.5, None), (0.5, 2), (0.8, 4), (0.9, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_the_choice_is_near_the_best_of_all(costs, least, most_borders, seed):
    harms = np.random.default_rng(seed).exponential(size=9) ** 2
    free = replace(costs, times=dict.fromkeys(costs.times, np.ones(9)), byte_time=0)
    chosen = choose_int8(free, lambda choices: choices @ harms, all_but(costs), least, most_borders)
    every = np.array(list(itertools.product([True, False], repeat=9)))
    cap = 99 if most_borders is None else most_borders
    allowed = every[(costs.share(every) >= least) & (costs.borders(every) <= cap)]
    assert chosen.tolist() in allowed.tolist()
    assert chosen @ harms <= (allowed @ harms).min() + 0.02 * harms.sum()


def test_of_equal_layers_the_one_beside_a_float_region_is_taken(costs):
    start, wanted = all_but(costs, "deep", "merge"), all_but(costs, "deep", "merge", "side")
    chosen = choose_int8(costs, lambda choices: choices @ np.ones(9), start, costs.share(wanted))
    assert chosen.tolist() == wanted.tolist() and costs.borders(chosen) < costs.borders(start)


def test_a_devices_profile_replaces_the_estimate(costs):
    def profile(**times):
        layers = [LayerTime("kernel", times.get(n, 1), None, nodes=[n]) for n in costs.names[2:]]
        fused = LayerTime(
            f"w + {costs.names[0]} || {costs.names[1]}", 2, None
        )  # as TensorRT 8 does
        return [fused, *layers, LayerTime("tail", 1, None)]

    measured = costs.corrected(profile(), profile(down_raw=6))
    assert measured.time(all_but(costs)) == pytest.approx(1.5)
    assert measured.time(all_but(costs, "down")) < 1.5 < measured.time(all_but(costs, "side"))
    assert costs.corrected(profile(), [LayerTime("{ForeignNode[a...b]}", 3, None)]) is None
