"""Subsamples for heuristics, which must not depend on the order that the samples come in."""

from functools import lru_cache

import numpy as np

from svmkit._typing import Indices

# Odd 64-bit constants with well-mixed bits, for a multiply-shift hash.
_FIRST_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SECOND_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)


@lru_cache(32)  # small fits ask again and again, and would notice the time
def _offsets(count: int) -> Indices:
    bits = np.arange(1, count + 1, dtype=np.uint64) * _FIRST_MULTIPLIER
    bits ^= bits >> np.uint64(29)
    bits *= _SECOND_MULTIPLIER
    return (bits >> np.uint64(33)).astype(np.intp)


def scattered(n: int, count: int) -> Indices:
    """Return min(n, count) ascending indices below n: one from each of that many equal stretches.

    The stretches cover sorted samples evenly. The index within each is pseudo-random, so that
    periodic samples are not all met in the same phase, and it is the same on every run.
    """
    if count >= n:
        return np.arange(n)
    edges = np.arange(count + 1) * n // max(count, 1)
    return edges[:-1] + _offsets(count) % (edges[1:] - edges[:-1])
