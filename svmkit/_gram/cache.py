"""A least-recently-used cache of kernel rows."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import BlockRows, KernelRows
from svmkit._gram.stored import Stored
from svmkit._typing import Floats, Indices, Reals

_LINES_PER_CALL = 256


class RowCache:
    """Lines of `gram` over a *domain* of targets, within `budget` bytes.

    Targets and sources must lie in the domain. The cache holds one precision at a time.
    """

    def __init__(self, gram: Gram, domain: Indices, budget: int) -> None:
        self.gram = gram
        domain = np.unique(domain)
        self._memory = np.empty(min(budget, 8 * len(domain) ** 2) // 8)
        self._float32 = gram.allows_float32
        self._reset(domain)

    @property
    def capacity(self) -> int:
        return len(self._lines)

    def _reset(self, domain: Indices) -> None:
        self._domain = domain
        memory = self._memory.view(np.float32) if self._float32 else self._memory
        capacity = min(len(memory) // len(domain), len(domain))
        self._lines: Reals = memory[: capacity * len(domain)].reshape(capacity, len(domain))
        self._stored = Stored(self._lines)
        self._line_of = np.full(len(domain), -1)
        self._owner = np.full(capacity, -1)
        self._last_use = np.zeros(capacity, np.intp)
        self._clock = 0

    @contextmanager
    def narrowed(self, rows: Indices) -> Iterator[None]:
        """While only `rows` are in play, hold more and shorter lines, unless that loses much."""
        whole = self._domain
        in_use = np.count_nonzero(self._owner >= 0)
        if 0 < in_use < len(self._owner):
            yield
            return
        self._reset(np.unique(rows))
        try:
            yield
        finally:
            self._reset(whole)

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        """Return K[rows, rows], reading the lines that are held."""
        places = self._domain.searchsorted(rows)
        held = self._line_of[places] >= 0
        if float32 != self._float32 or np.count_nonzero(held) < len(rows) / 4:
            return self.gram.kernel_rows(rows, float32)
        out = np.empty((len(rows), len(rows)), self._lines.dtype)
        self._stored.fill(places, self._line_of[places[held]], out, np.flatnonzero(held))
        if not held.all():
            self.gram.fill(rows, rows[~held], out, np.flatnonzero(~held))
        return BlockRows(out)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        """Return K[targets, sources] @ coef, keeping the lines that it has to compute."""
        if float32 != self._float32:
            self._float32 = float32
            self._reset(self._domain)
        self._clock += 1
        places = self._domain.searchsorted(sources)
        lines = self._line_of[places]
        self._last_use[lines[lines >= 0]] = self._clock
        # Whole lines are not worth computing for the sake of a few targets.
        if 3 * len(targets) >= len(self._domain):
            self._admit(np.unique(places[lines < 0]))
            lines = self._line_of[places]
        held = lines >= 0
        total = np.zeros(len(self._domain))
        lines = lines[held]
        weights = coef[held]
        for first in range(0, len(lines), _LINES_PER_CALL):
            self.gram.workers.check()
            batch = slice(first, first + _LINES_PER_CALL)
            self._stored.accumulate_whole(lines[batch], weights[batch], total)
        result = total[self._domain.searchsorted(targets)]
        if not held.all():
            result += self.gram.product(targets, sources[~held], coef[~held], float32)
        return result

    def _admit(self, places: Indices) -> None:
        """Compute as many of these lines as fit without evicting one that is in use."""
        room = np.count_nonzero(self._last_use < self._clock)
        places = places[:room]
        if not len(places):
            return
        lines = np.argsort(self._last_use, kind="stable")[: len(places)]
        evicted = self._owner[lines]
        self._line_of[evicted[evicted >= 0]] = -1
        self._owner[lines] = places
        self._line_of[places] = lines
        self._last_use[lines] = self._clock
        self.gram.fill(self._domain, self._domain[places], self._lines, lines)
