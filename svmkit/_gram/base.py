"""What every kernel matrix offers: blocks, and products with them."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import numpy as np

from svmkit._data.layout import Layout
from svmkit._data.rows import RowSet
from svmkit._gram.kernel_rows import BlockRows, KernelRows
from svmkit._gram.stored import transpose
from svmkit._plan.storage import KernelCosts
from svmkit._plan.tiles import BLOCK_EDGE, PARALLEL_SQUARE_CYCLES, SYMMETRIC_EDGE, band_edge
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Reals

#: Leaves room to square a kernel value and to sum many of them.
LARGEST_VALUE = 1e140
_STRIPS_AT_A_TIME = 64  # of a symmetric product, each of which has a vector of sums


class Gram(ABC):
    """The kernel between *target* samples and *source* samples. In a fit they are the same.

    Samples are given as indices. A *kernel row* holds one source's values for some targets.
    `float32` asks for float32 kernel values. No result depends on the number of threads.
    """

    #: For a built-in kernel, how its samples are laid out.
    layout: Layout | None = None
    #: For the linear kernel, the vectors whose inner products it is.
    features: RowSet | None = None

    def __init__(self, workers: Workers) -> None:
        self.workers = workers

    @property
    @abstractmethod
    def costs(self) -> KernelCosts:
        """What the plan needs to know."""

    @abstractmethod
    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        """Write K[targets[i], sources[j]] to out[out_rows[j], i]."""

    @abstractmethod
    def diagonal(self, samples: Indices) -> Floats:
        """Return K[i, i] for these samples of a square matrix."""

    def transposed(self) -> Gram:
        """Return the matrix with targets and sources exchanged. By default it is symmetric."""
        return self

    @property
    def uncached(self) -> Gram:
        """The same matrix, for a product that is not to disturb a cache."""
        return self

    def narrowed(self, samples: Indices) -> AbstractContextManager[None]:
        """Return a context in which only these samples will be asked for."""
        return nullcontext()

    def noise_scale(self, samples: Indices) -> Floats:
        """Return s for these targets: K[i, j] is off by about s[i] * s[j] units of roundoff."""
        return np.sqrt(2 * np.abs(self.diagonal(samples)))

    def block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        """Return the kernel rows of the sources, of shape (n_sources, n_targets)."""
        out = np.empty((len(sources), len(targets)), np.float32 if float32 else np.float64)
        self.fill(targets, sources, out, np.arange(len(sources)))
        return out

    def symmetric_block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        """Return a `block` of a square matrix that is to stand for its mirror image too."""
        return self.block(targets, sources, float32)

    def square(self, samples: Indices, float32: bool, out: Reals | None = None) -> Reals:
        """Return K[samples, samples], mirroring most of one triangle instead of computing it."""
        n = len(samples)
        out = np.empty((n, n), np.float32 if float32 else np.float64) if out is None else out
        edge = band_edge(n)
        out_rows = np.arange(n)

        def fill_band(first: int) -> None:
            band = slice(first, first + edge)
            later = slice(first + edge, None)
            self.fill(samples[band], samples[band], out[:, band], out_rows[band])
            if first + edge < n:
                self.fill(samples[band], samples[later], out[:, band], out_rows[later])
                transpose(out[later, band], out[band, later])

        costs = self.costs
        is_shared = costs.is_thread_safe and costs.cycles * n * n > PARALLEL_SQUARE_CYCLES
        self.workers.map(fill_band, range(0, n, edge), None if is_shared else 1)
        return out

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        """Return K[samples, samples] in the form that SMO reads."""
        return BlockRows(self.square(samples, float32))

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        """Return K[targets, sources] @ coef, for `coef` of shape (n_sources,)."""
        bounds = np.array([0, len(sources)])
        return self.products(targets, sources, bounds, coef[None], float32)[0, 0]

    def symmetric_product(self, samples: Indices, coef: Floats, float32: bool) -> Floats:
        """Return K[samples, samples] @ coef, using each block for its mirror image too."""
        edge = SYMMETRIC_EDGE
        own: Reals = coef.astype(np.float32 if float32 else np.float64)

        def strip(first: int) -> Floats:
            rows = slice(first, first + edge)
            out = np.zeros(first + len(samples[rows]))
            for column in range(0, first + 1, edge):
                columns = slice(column, column + edge)
                block = self.block(samples[columns], samples[rows], float32)
                out[rows] += block @ own[columns]
                if column < first:
                    out[columns] += own[rows] @ block
            return out

        total = np.zeros(len(samples))
        strips = range(0, len(samples), edge)[::-1]
        for start in range(0, len(strips), _STRIPS_AT_A_TIME):
            for part in self.workers.map(strip, strips[start : start + _STRIPS_AT_A_TIME]):
                total[: len(part)] += part
        return total

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        """Return the product of each segment of the sources with each row of `coef`.

        `bounds` has shape (n_segments + 1,), `coef` (n_outputs, n_sources), and the result
        (n_segments, n_outputs, n_targets).
        """
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))
        for first in range(0, len(targets), BLOCK_EDGE):
            part = slice(first, first + BLOCK_EDGE)
            for begin in range(0, len(sources), BLOCK_EDGE):
                self.workers.check()
                block = self.block(targets[part], sources[begin : begin + BLOCK_EDGE], float32)
                edges = np.clip(bounds - begin, 0, len(block))
                for segment in np.flatnonzero(np.diff(edges)):
                    start, stop = edges[segment : segment + 2]
                    weights = coef[:, begin + start : begin + stop]
                    out[segment, :, part] += weights @ block[start:stop]
        return out


class Sources(Protocol):
    """Samples in the form that a kernel reads."""

    def against(self, X: Collection, workers: Workers) -> Gram:
        """Return the kernel matrix with X as targets and these samples as sources."""
