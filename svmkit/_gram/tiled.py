"""Compiled kernels, evaluated in tiles on all cores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import product

import numpy as np

from svmkit._gram.base import LARGEST_VALUE, Gram
from svmkit._gram.kernel_rows import ComputedRows, KernelRows
from svmkit._gram.panel import Pairing
from svmkit._gram.tiles import Tiler
from svmkit._plan.tiles import Tiling, computes_rows_on_demand, cycles_per_value, plan_tiles
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Reals


class TiledGram(Gram):
    """The matrix of `pairing`. Messages call its kernel by `name`."""

    def __init__(self, pairing: Pairing, name: str, workers: Workers) -> None:
        super().__init__(workers)
        self.pairing = pairing
        self.name = name

    @abstractmethod
    def tile_shape(self, float32: bool) -> tuple[int, int]:
        """Return the most targets and sources in a tile."""

    @abstractmethod
    def magnitude(self, samples: Indices | slice) -> Floats:
        """Return the size of the terms in the kernel values of these targets."""

    @abstractmethod
    def transposed(self) -> TiledGram: ...

    def check_range(self, samples: Indices) -> None:
        """Raise if the kernel values of these targets are too large to compute with."""
        if not self.magnitude(samples).max() < LARGEST_VALUE:
            raise self._overflow()

    def _overflow(self) -> ValueError:
        return ValueError(
            f"The {self.name} kernel overflows float64 on this data. Scale the features"
            + (", or lower degree or gamma." if self.name == "poly" else ".")
        )

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        if not computes_rows_on_demand(self.costs, len(samples)):
            return super().kernel_rows(samples, float32)
        diagonal = self.diagonal(samples)
        return ComputedRows(self.pairing, samples, diagonal, float32, self.workers.recycled)

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            tiler.fill(targets[part], sources[batch], out[:, part], out_rows[batch])

        if len(targets) and len(sources):
            float32 = out.dtype == np.float32
            sizes = len(targets), len(sources)
            tiling = plan_tiles(self.tile_shape(float32), *sizes, self.costs.cycles, float32)
            self._in_tiles(work, *sizes, tiling, float32)

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        shape = len(bounds) - 1, len(coef), len(targets)
        if not len(targets) or not len(sources):
            return np.zeros(shape)
        # An output costs what one more dense feature does.
        for_sums = cycles_per_value(len(coef), False, True) - cycles_per_value(0, False, True)
        sizes = len(targets), len(sources)
        cycles = self.costs.cycles + for_sums
        tiling = plan_tiles(self.tile_shape(float32), *sizes, cycles, float32, math.prod(shape))
        sums = np.zeros((math.ceil(len(sources) / tiling.reach), *shape))

        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            edges = bounds
            if batch.start or batch.stop < len(sources):
                edges = np.minimum(np.maximum(bounds, batch.start), batch.stop)
            out = sums[batch.start // tiling.reach, :, :, part]
            tiler.accumulate(targets[part], sources, edges, coef, out)

        self._in_tiles(work, *sizes, tiling, float32)
        if len(sums) == 1:
            return sums[0]
        with np.errstate(over="ignore", invalid="ignore"):  # callers look for an overflow
            return sums.sum(axis=0)

    def _in_tiles(
        self,
        work: Callable[[Tiler, slice, slice], None],
        n_targets: int,
        n_sources: int,
        tiling: Tiling,
        float32: bool,
    ) -> None:
        """Share out ranges of targets and sources. A thread goes through its sources in order."""
        idle = self.workers.idle_tilers
        wanted = self.pairing, float32, tiling.width, tiling.depth

        def share(corner: tuple[int, int]) -> None:
            first, start = corner
            try:
                made_for, tiler = idle.pop()
            except IndexError:
                made_for = None
            if made_for != wanted:
                tiler = None  # its memory may serve the next
                tiler = Tiler(*wanted)
            stop = min(start + tiling.reach, n_sources)
            for begin in range(start, stop, tiling.span):
                self.workers.check()
                batch = slice(begin, min(begin + tiling.span, stop))
                work(tiler, slice(first, first + tiling.share), batch)
            idle.append((wanted, tiler))

        corners = product(range(0, n_targets, tiling.share), range(0, n_sources, tiling.reach))
        self.workers.map(share, list(corners))


class TiledSources(ABC):
    """Samples in the layout that a compiled kernel reads."""

    @abstractmethod
    def against(self, X: Collection | None, workers: Workers) -> TiledGram:
        """Return the kernel matrix with X as targets, or for None these samples themselves."""

    def training_gram(self, samples: Indices, workers: Workers) -> TiledGram:
        """Return the square matrix, after a check that its values for `samples` are in range."""
        gram = self.against(None, workers)
        gram.check_range(samples)
        return gram
