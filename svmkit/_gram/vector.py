"""The linear, polynomial, RBF and sigmoid kernels, evaluated in tiles on all cores."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.design import Design
from svmkit._gram.features import Features
from svmkit._gram.layout import Layout
from svmkit._gram.lines import ComputedLines, Lines
from svmkit._gram.panel import FAR_DOUBLE, FAR_SINGLE, Pairing, Shape
from svmkit._gram.rows import RowSet
from svmkit._gram.tiles import Tiler, map_products
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

_SHAPES = {
    "linear": Shape.LINEAR,
    "poly": Shape.POWER,
    "rbf": Shape.GAUSSIAN,
    "sigmoid": Shape.TANH,
}
_LAZY_COST, _LAZY_FEATURES = 5.5, 512
_LAZY_PANEL = 40_000  # entries that stay in L2, so that lines are cheap whatever the features
# In cycles: the least work worth waking a thread for, and the most between two looks at Ctrl-C.
_LEAST_SHARE, _LONGEST_CALL = 4e5, 1e8


class VectorKernel(NamedTuple):
    """A built-in kernel with its parameters resolved."""

    name: str
    gamma: float
    degree: int
    coef0: float

    @property
    def scale(self) -> float:
        """The factor on the inner product; for RBF, it gives an exponent of 2."""
        return {"linear": 1.0, "rbf": 2 * self.gamma * math.log2(math.e)}.get(self.name, self.gamma)


def _even_part(total: int, most: int) -> int:
    """Return the size, in whole vectors if there are several, of equal parts of at most `most`."""
    if total <= most or most % 16:
        return min(total, most)
    return 16 * math.ceil(total / math.ceil(total / most) / 16)


class VectorGram(Gram):
    """A built-in kernel between two sets of rows in one layout."""

    layout: Layout

    def __init__(
        self,
        kernel: VectorKernel,
        layout: Layout,
        targets: RowSet,
        sources: RowSet,
        workers: Workers,
    ) -> None:
        super().__init__(workers)
        self.kernel, self.layout, self.targets, self.sources = kernel, layout, targets, sources
        self._pairing = Pairing(
            targets, sources, _SHAPES[kernel.name], kernel.scale, kernel.coef0, kernel.degree
        )
        self.cost = 1.5 + layout.per_row / (10 if layout.is_sparse else 15)
        self.features = targets if kernel.name == "linear" else None
        self.is_lazy = self.cost < _LAZY_COST and layout.n_features <= _LAZY_FEATURES

    @cached_property
    def allows_single(self) -> bool:  # type: ignore[override]
        """Whether float32 has the range, and for RBF the digits, that these rows need."""
        for rows in {self.targets, self.sources}:
            sizes = self.kernel.scale * rows.squared_norms
            if not (1e-12 < self.kernel.scale < 1e12 and sizes.max() < 1e12):
                return False
            if self.kernel.name == "rbf":
                if np.count_nonzero(sizes > 2 * FAR_SINGLE) > 0.03 * len(sizes):
                    return False
            elif not 1e-9 < self.magnitude(rows.squared_norms.max()) < 1e12:
                return False
        return True

    def diagonal(self, rows: Indices) -> Floats:
        name, _, degree, coef0 = self.kernel
        if name == "rbf":
            return np.ones(len(rows))
        sizes = self.kernel.scale * self.targets.squared_norms[rows]
        if name == "poly":
            return (sizes + coef0) ** degree
        return np.tanh(sizes + coef0) if name == "sigmoid" else sizes

    def noise_scale(self, rows: Indices) -> Floats:
        norms = self.targets.squared_norms[rows]
        # Roundings in an inner product add up like a random walk. The constant terms are for the
        # map, and for the sums within a tile.
        growth = math.sqrt(self.layout.per_row) / 4
        if self.kernel.name == "rbf":
            far = FAR_SINGLE if self.allows_single else FAR_DOUBLE
            return np.sqrt(12 + growth * np.minimum(self.kernel.scale * norms, 2 * far))
        power = max(self.kernel.degree, 1) if self.kernel.name == "poly" else 1
        return np.sqrt((6 + power * growth) * self.magnitude(norms))

    def magnitude(self, squared_norms: Floats) -> Floats:
        """Return the size of the terms in the kernel values of rows with these norms."""
        name, _, degree, coef0 = self.kernel
        sizes = self.kernel.scale * squared_norms
        if name == "poly":
            with np.errstate(over="ignore"):
                return (sizes + abs(coef0)) ** degree
        if name == "rbf":
            return np.ones_like(sizes)
        # Large arguments of tanh are nearly all far out on its flat ends.
        return np.minimum(sizes + abs(coef0) + 1, 1e3) if name == "sigmoid" else sizes

    def with_kernel(self, kernel: VectorKernel) -> VectorGram:
        return VectorGram(kernel, self.layout, self.targets, self.sources, self.workers)

    def from_products(self, products: Reals, rows: Indices) -> Reals:
        """Return K[rows, rows], given the inner products of those rows in this layout."""
        out = np.empty_like(products)

        def work(first: int) -> None:
            self.workers.check()
            map_products(self._pairing, rows, products, out, first, min(first + 256, len(rows)))

        self.workers.map(work, range(0, len(rows), 256))
        return out

    def transposed(self) -> Gram:
        return VectorGram(self.kernel, self.layout, self.sources, self.targets, self.workers)

    def lines(self, rows: Indices, single: bool) -> Lines:
        if not self.is_lazy and len(rows) * self.layout.n_features > _LAZY_PANEL:
            return super().lines(rows, single)
        return ComputedLines(
            self._pairing, rows, self.diagonal(rows), single, self.workers.recycled
        )

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            tiler.fill(targets[part], sources[batch], out[:, part], lines[batch])

        self._in_tiles(work, len(targets), len(sources), self.cost, out.dtype == np.float32)

    def product(self, targets: Indices, sources: Indices, coef: Floats, single: bool) -> Floats:
        if not self.features:
            return super().product(targets, sources, coef, single)
        weights = Design(Features(self.sources, sources, 0, 0, 0), self.workers).combination(
            coef[None]
        )
        return Design(Features(self.targets, targets, 0, 0, 0), self.workers).times(weights)[0]

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, single: bool
    ) -> Floats:
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))

        def work(tiler: Tiler, part: slice, batch: slice) -> None:
            edges = bounds
            if batch.start or batch.stop < len(sources):
                edges = np.clip(bounds, batch.start, batch.stop)
            tiler.accumulate(targets[part], sources, edges, coef, out[:, :, part])

        self._in_tiles(work, len(targets), len(sources), self.cost + len(coef) / 15, single)
        return out

    def _in_tiles(
        self,
        work: Callable[[Tiler, slice, slice], None],
        n_targets: int,
        n_sources: int,
        cost: float,
        single: bool,
    ) -> None:
        """Share the targets among the threads. Each adds up all sources for its own, in order."""
        if not n_targets or not n_sources:
            return
        width, depth = self._tile_shape(single)
        width = _even_part(n_targets, width)
        depth = _even_part(n_sources, depth)
        cost *= 1 if single else 2.5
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
                tiler = Tiler(self._pairing, single, width, depth)
            for begin in range(0, n_sources, span):
                self.workers.check()
                work(tiler, slice(first, first + step), slice(begin, begin + span))
            idle.append(tiler)

        self.workers.map(share, range(0, n_targets, step))

    def _tile_shape(self, single: bool) -> tuple[int, int]:
        """Targets by sources, such that a tile and what it is made from stay in cache."""
        if self.layout.is_sparse:
            return (256 if self.layout.n_features <= 128 else 64), 64
        if self.layout.n_features < 100:
            return 256, 128 if single else 64
        edge = int(np.clip((1 << 20) // self.layout.n_features, 8, 512))
        return edge, edge
