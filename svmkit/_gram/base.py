"""What every kernel matrix offers: blocks, and products with them."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from svmkit._data.layout import Layout
from svmkit._data.rows import RowSet
from svmkit._gram.kernel_rows import BlockRows, KernelRows
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

#: Leaves room to square a kernel value and to sum many of them.
LARGEST_VALUE = 1e140
_BLOCK_EDGE = 256
_PARALLEL_FROM_CYCLES = 4e6


class Gram(ABC):
    """The kernel between *target* rows and *source* rows. In a fit they are the same rows.

    Results are laid out source by target. `float32` asks for float32 kernel values. No result
    depends on the number of threads.
    """

    #: Rough processor cycles per float32 value; reading one back from a cache takes about one.
    cost: float = 1
    allows_float32 = False
    thread_safe = True
    #: Whether single lines are so cheap that `lines` makes them on demand, and none are cached.
    is_lazy = False
    #: Whether all of it is in memory, so that a line costs only its reading.
    is_held = False
    #: Whether each call travels to other machines, so that there should be few.
    is_remote = False
    #: For a built-in kernel, how its rows are held.
    layout: Layout | None = None
    #: For the linear kernel, the rows whose inner products it is.
    features: RowSet | None = None

    def __init__(self, workers: Workers) -> None:
        self.workers = workers

    @abstractmethod
    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        """Write K[targets[i], sources[j]] to out[lines[j], i]."""

    @abstractmethod
    def diagonal(self, rows: Indices) -> Floats:
        """Return K[i, i] for these rows of a square matrix."""

    @abstractmethod
    def transposed(self) -> Gram:
        """Return the matrix with targets and sources exchanged."""

    def noise_scale(self, rows: Indices) -> Floats:
        """Return s for these targets: K[i, j] is off by about s[i] * s[j] units of roundoff."""
        return np.sqrt(2 * np.abs(self.diagonal(rows)))

    def block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        """Return K[targets, sources], with one line per source."""
        out = np.empty((len(sources), len(targets)), np.float32 if float32 else np.float64)
        self.fill(targets, sources, out, np.arange(len(sources)))
        return out

    def symmetric_block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        """Return a `block` of a square matrix that is to stand for its mirror image too."""
        return self.block(targets, sources, float32)

    def square(self, rows: Indices, float32: bool) -> Reals:
        """Return K[rows, rows], mirroring most of one triangle instead of computing it."""
        out = np.empty((len(rows), len(rows)), np.float32 if float32 else np.float64)
        edge = math.ceil(len(rows) / max(2, len(rows) // _BLOCK_EDGE))
        edge = 2 * _BLOCK_EDGE if len(rows) > 16 * _BLOCK_EDGE else edge
        if len(rows) < _BLOCK_EDGE:
            edge = len(rows)

        def fill_band(first: int) -> None:
            band = slice(first, first + edge)
            later = slice(first + edge, None)
            lines = np.arange(len(rows))
            self.fill(rows[band], rows[band], out[:, band], lines[band])
            if len(rows[later]):
                self.fill(rows[band], rows[later], out[:, band], lines[later])
                out[band, later] = out[later, band].T

        worthwhile = self.thread_safe and self.cost * len(rows) ** 2 > _PARALLEL_FROM_CYCLES
        self.workers.map(fill_band, range(0, len(rows), edge), None if worthwhile else 1)
        return out

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        """Return K[rows, rows] in the form that SMO reads."""
        return BlockRows(self.square(rows, float32))

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        """Return K[targets, sources] @ coef."""
        bounds = np.array([0, len(sources)])
        return self.products(targets, sources, bounds, coef[None], float32)[0, 0]

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        """Return, for each segment of the sources and each line of `coef`, their product."""
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))
        for first in range(0, len(targets), _BLOCK_EDGE):
            part = slice(first, first + _BLOCK_EDGE)
            for begin in range(0, len(sources), _BLOCK_EDGE):
                self.workers.check()
                block = self.block(targets[part], sources[begin : begin + _BLOCK_EDGE], float32)
                edges = np.clip(bounds - begin, 0, len(block))
                for segment in np.flatnonzero(np.diff(edges)):
                    start, stop = edges[segment : segment + 2]
                    weights = coef[:, begin + start : begin + stop]
                    out[segment, :, part] += weights @ block[start:stop]
        return out
