"""Compiled kernels, evaluated in tiles on all cores."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import ComputedRows, KernelRows
from svmkit._gram.panel import Pairing
from svmkit._gram.tiles import Tiler
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

_LAZY_COST = 5.5
_LAZY_FEATURES = 512
_LAZY_PANEL = 40_000  # entries that stay in L2, so that lines are cheap whatever the features
# In cycles: the least work worth waking a thread for, and the most between two looks at Ctrl-C.
_LEAST_SHARE = 4e5
_LONGEST_CALL = 1e8


def _even_part(total: int, most: int) -> int:
    """Return the size, in whole vectors if there are several, of equal parts of at most `most`."""
    if total <= most or most % 16:
        return min(total, most)
    return 16 * math.ceil(total / math.ceil(total / most) / 16)


class TiledGram(Gram):
    """The matrix of `pairing`, whose panels hold `n_features` numbers for each target."""

    def __init__(self, pairing: Pairing, cost: float, n_features: int, workers: Workers) -> None:
        super().__init__(workers)
        self.pairing = pairing
        self.cost = cost
        self.n_features = n_features
        self.is_lazy = cost < _LAZY_COST and n_features <= _LAZY_FEATURES

    @abstractmethod
    def tile_shape(self, float32: bool) -> tuple[int, int]:
        """Targets by sources, such that a tile and what it is made from stay in cache."""

    @abstractmethod
    def magnitude(self, rows: Indices | slice) -> Floats:
        """Return the size of the terms in the kernel values of these targets."""

    @abstractmethod
    def transposed(self) -> TiledGram: ...

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        if not self.is_lazy and len(rows) * self.n_features > _LAZY_PANEL:
            return super().kernel_rows(rows, float32)
        return ComputedRows(self.pairing, rows, self.diagonal(rows), float32, self.workers.recycled)

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            tiler.fill(targets[part], sources[batch], out[:, part], lines[batch])

        self._in_tiles(work, len(targets), len(sources), self.cost, out.dtype == np.float32)

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))

        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            edges = bounds
            if batch.start or batch.stop < len(sources):
                edges = np.clip(bounds, batch.start, batch.stop)
            tiler.accumulate(targets[part], sources, edges, coef, out[:, :, part])

        self._in_tiles(work, len(targets), len(sources), self.cost + len(coef) / 15, float32)
        return out

    def _in_tiles(
        self,
        work: Callable[[Tiler, slice, slice], None],
        n_targets: int,
        n_sources: int,
        cost: float,
        float32: bool,
    ) -> None:
        """Share the targets among the threads. Each adds up all sources for its own, in order."""
        if not n_targets or not n_sources:
            return
        width, depth = self.tile_shape(float32)
        width = _even_part(n_targets, width)
        depth = _even_part(n_sources, depth)
        cost *= 1 if float32 else 2.5
        span = depth * max(1, int(_LONGEST_CALL / (cost * width * depth)))
        strip = cost * width * min(span, n_sources)
        # Eight shares balance the load; more would only add calls.
        strips = min(max(_LEAST_SHARE / strip, n_targets / width / 8), _LONGEST_CALL / 16 / strip)
        step = width * max(1, int(strips))
        idle: list[Tiler] = []

        def share(first: int) -> None:
            try:
                tiler = idle.pop()
            except IndexError:
                tiler = Tiler(self.pairing, float32, width, depth)
            for begin in range(0, n_sources, span):
                self.workers.check()
                work(tiler, slice(first, first + step), slice(begin, begin + span))
            idle.append(tiler)

        self.workers.map(share, range(0, n_targets, step))
