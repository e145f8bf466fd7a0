"""A tensor's magnitudes over any number of images, in fixed memory, and the range to clip it at."""

import numpy as np

from trteval.boxes import Floats
from trteval.quantization.int8 import LEVELS

PERCENTILE = 99.999

# A bin for each value of a float32's exponent and first seven mantissa bits. The bins are under
# 1% wide, and need no first pass to find the maximum.
_BINS = 0x7F80
_EDGES = (np.arange(_BINS + 1, dtype=np.uint32) << 16).view(np.float32).astype(np.float64)
_ENTROPY_BINS = 2048
# Without a floor, the method fits the spike at SiLU's minimum and clips the objects' activations.
_ENTROPY_FLOOR = 99.99
# Clipping counts more than rounding: it is biased, and hits the large activations on objects.
_CLIPPING_WEIGHT = 8


class Histogram:
    def __init__(self) -> None:
        self.counts = np.zeros(_BINS, np.int64)
        self.peak = 0.0

    def add(self, values: Floats) -> bool:
        """Count float32 values. Returns False, and counts nothing, if one is not finite."""
        magnitudes = np.abs(values).ravel()
        peak = float(magnitudes.max())
        if not np.isfinite(peak):
            return False
        self.counts += np.bincount(magnitudes.view(np.uint32) >> 16, minlength=_BINS)
        self.peak = max(self.peak, peak)
        return True

    def limit(self, method: str) -> float:
        """The magnitude that the highest INT8 level should stand for."""
        if method == "minmax" or self.peak == 0:
            return self.peak
        choose = {
            "mse": self._least_error,
            "percentile": self._percentile,
            "entropy": self._entropy,
        }
        return min(choose[method](), self.peak)

    def _percentile(self, percent: float = PERCENTILE) -> float:
        below = self.counts.cumsum()
        return float(_EDGES[below.searchsorted(below[-1] * percent / 100) + 1])

    def _least_error(self) -> float:
        used = np.flatnonzero(self.counts)
        value = np.minimum((_EDGES[used] + _EDGES[used + 1]) / 2, self.peak)
        limits = self.peak * np.geomspace(1, 0.005, 600)[:, None]
        # SiLU piles values up at its minimum, so the exact distance to a level matters. It can be
        # known while a bin is much narrower than a step.
        step = limits / LEVELS
        levels = value / step
        rounding = np.where(levels < 32, (levels - np.rint(levels)) ** 2, 1 / 12) * step**2
        error = np.where(value > limits, _CLIPPING_WEIGHT * (value - limits) ** 2, rounding)
        return float(limits[(error @ self.counts[used]).argmin(), 0])

    def _entropy(self) -> float:
        """The limit whose 128 levels lose the least information, by Kullback-Leibler divergence."""
        edges = np.linspace(0, self.peak, _ENTROPY_BINS + 1)
        below = np.interp(edges, _EDGES[:-1], np.r_[0, self.counts.cumsum()[:-1]])
        below[-1] = self.counts.sum()
        counts = np.diff(below)
        counts[0] = counts[1]  # a spike at zero is exact at any limit, and would outweigh the rest

        def divergence(bins: int) -> float:
            kept, level = counts[:bins], np.arange(bins) * (LEVELS + 1) // bins
            actual = np.r_[kept[:-1], counts[bins - 1 :].sum()]
            occupied = np.maximum(np.bincount(level, kept > 0), 1)
            coarse = ((np.bincount(level, kept) / occupied)[level] + 1e-4)[actual > 0]
            shares = actual[actual > 0] / actual.sum()
            return float((shares * np.log(shares * coarse.sum() / coarse)).sum())

        least = np.clip(
            edges.searchsorted(self._percentile(_ENTROPY_FLOOR)), LEVELS + 1, _ENTROPY_BINS
        )
        return float(edges[min(range(_ENTROPY_BINS, least - 1, -8), key=divergence)])
