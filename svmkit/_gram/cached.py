"""A kernel matrix behind a least-recently-used cache of its rows."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from svmkit._gram.arena import Arena
from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import BlockRows, KernelRows
from svmkit._gram.stored import Stored
from svmkit._plan.storage import KernelCosts
from svmkit._plan.tiles import BLOCK_EDGE
from svmkit._typing import Floats, Indices, Reals


class CachedGram(Gram):
    """Kernel rows of `gram` over a *domain* of targets, within `budget` bytes of `arena`.

    Targets and sources must lie in the domain. The cache holds one precision at a time, and serves
    one problem at a time.
    """

    def __init__(self, gram: Gram, domain: Indices, budget: int, arena: Arena) -> None:
        super().__init__(gram.workers)
        self._gram = gram
        self._domain = np.unique(domain)
        self._budget = budget
        self._arena = arena
        self._float32 = gram.costs.allows_float32
        self.release()

    def release(self) -> None:
        """Forget all kernel rows."""
        self._reset(self._domain)

    @property
    def costs(self) -> KernelCosts:
        return self._gram.costs

    @property
    def uncached(self) -> Gram:
        return self._gram

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        self._gram.fill(targets, sources, out, out_rows)

    def square(self, samples: Indices, float32: bool, out: Reals | None = None) -> Reals:
        return self._gram.square(samples, float32, out)

    def diagonal(self, samples: Indices) -> Floats:
        return self._gram.diagonal(samples)

    def noise_scale(self, samples: Indices) -> Floats:
        return self._gram.noise_scale(samples)

    def _reset(self, domain: Indices) -> None:
        self._domain = domain
        dtype = np.dtype(np.float32 if self._float32 else np.float64)
        capacity = min(self._budget // dtype.itemsize // len(domain), len(domain))
        self._slots: Reals = self._arena.array((capacity, len(domain)), dtype)
        self._stored = Stored(self._slots)
        self._slot_of = np.full(len(domain), -1)
        self._owner = np.full(capacity, -1)
        self._last_use = np.zeros(capacity, np.intp)
        self._clock = 0

    @contextmanager
    def narrowed(self, samples: Indices) -> Iterator[None]:
        """Hold more and shorter kernel rows meanwhile, unless that loses much."""
        whole = self._domain
        in_use = np.count_nonzero(self._owner >= 0)
        if 0 < in_use < len(self._owner):
            yield
            return
        self._reset(np.unique(samples))
        try:
            yield
        finally:
            self._reset(whole)

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        indices = self._domain.searchsorted(samples)
        hit = self._slot_of[indices] >= 0
        if float32 != self._float32 or np.count_nonzero(hit) < len(samples) / 4:
            return self._gram.kernel_rows(samples, float32)
        out = np.empty((len(samples), len(samples)), self._slots.dtype)
        self._stored.fill(indices, self._slot_of[indices[hit]], out, np.flatnonzero(hit))
        if not hit.all():
            self._gram.fill(samples, samples[~hit], out, np.flatnonzero(~hit))
        return BlockRows(out)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if float32 != self._float32:
            self._float32 = float32
            self._reset(self._domain)
        self._clock += 1
        indices = self._domain.searchsorted(sources)
        slots = self._slot_of[indices]
        self._last_use[slots[slots >= 0]] = self._clock
        # Whole kernel rows are not worth computing for the sake of a few targets.
        if 3 * len(targets) >= len(self._domain):
            self._admit(np.unique(indices[slots < 0]))
            slots = self._slot_of[indices]
        hit = slots >= 0
        total = np.zeros(len(self._domain))
        slots = slots[hit]
        weights = coef[hit]
        for first in range(0, len(slots), BLOCK_EDGE):
            self.workers.check()
            batch = slice(first, first + BLOCK_EDGE)
            self._stored.accumulate_whole(slots[batch], weights[batch], total)
        result = total[self._domain.searchsorted(targets)]
        if not hit.all():
            result += self._gram.product(targets, sources[~hit], coef[~hit], float32)
        return result

    def _admit(self, indices: Indices) -> None:
        """Compute as many of these kernel rows as fit without evicting one that is in use."""
        room = np.count_nonzero(self._last_use < self._clock)
        indices = indices[:room]
        if not len(indices):
            return
        self._arena.claim(self.release)
        slots = np.argsort(self._last_use, kind="stable")[: len(indices)]
        evicted = self._owner[slots]
        self._slot_of[evicted[evicted >= 0]] = -1
        self._owner[slots] = indices
        self._slot_of[indices] = slots
        self._last_use[slots] = self._clock
        self._gram.fill(self._domain, self._domain[indices], self._slots, slots)
