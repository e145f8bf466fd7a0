"""The quick ways to sort and to pair give just what the plain ways do."""

import numpy as np
import pytest

from trteval.boxes import best_partners, close_pairs, pairwise_iou
from trteval.system import grouping


@pytest.mark.parametrize("seed", range(4))
def test_sorting(seed):
    random = np.random.default_rng(seed)
    score = random.choice([-2, -0.0, 0, 1e-60, 0.5, 0.5 + 1e-12, 0.5 - 1e-12, 1, 9e8], 500)
    groups = random.integers([0, -3, 0, 0][seed], 4, 500) << [0, 0, 40, 60][seed]
    assert grouping.best_first(score, groups).tolist() == np.lexsort((-score, groups)).tolist()
    earlier = [int((groups[:n] == groups[n]).sum()) for n in range(500)]
    assert grouping.ranks_in_groups(groups).tolist() == earlier


@pytest.mark.parametrize("least", [1e-100, 0.1, 0.5, 0.9, 1])
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (-40, 7), (65_500, 9), (0, 0.01)])
def test_only_nearby_boxes_need_comparing(least, origin, unit, monkeypatch):
    monkeypatch.setattr(grouping, "_PAIRS_AT_ONCE", 50)
    random = np.random.default_rng(0)
    corners = random.integers(0, 6, (2, 300, 2)) * [3, 1]
    sizes = random.choice([0, 1, 2, 4, 20], (2, 300, 2))
    a, b = origin + unit * np.concatenate([corners, corners + sizes], 2).astype(float)
    groups = tuple(random.integers(0, 2, (2, 300)))
    iou = pairwise_iou(a, b) * (groups[0][:, None] == groups[1])
    iou[iou < least] = 0
    assert iou.any()
    np.testing.assert_array_equal(close_pairs(a, b, groups, least), [*iou.nonzero(), iou[iou > 0]])
    np.testing.assert_array_equal(best_partners(a, b, groups, least), [iou.argmax(1), iou.max(1)])
