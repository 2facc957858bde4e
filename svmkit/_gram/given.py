"""A kernel matrix that is in memory already."""

import numpy as np

from svmkit._gram.base import LARGEST_VALUE, Gram
from svmkit._gram.kernel_rows import GatheredRows, KernelRows
from svmkit._gram.stored import Stored, survey_symmetry
from svmkit._plan.storage import KernelCosts, Origin
from svmkit._plan.tiles import (
    BLOCK_EDGE,
    GATHER_SLOWDOWN,
    GATHERED_SIDE,
    GATHERED_VALUES,
    STREAMED_VALUES,
)
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

_ASYMMETRY = 1e-12  # of the diagonal's size: up to here it is float64's rounding


class GivenGram(Gram):
    """A precomputed kernel, indexed by source and then target. `blocks` are those of `Stored`."""

    costs = KernelCosts(Origin.GIVEN)

    def __init__(self, workers: Workers, *blocks: Reals, is_symmetric: bool = True) -> None:
        super().__init__(workers)
        self.matrix = blocks[0]
        self.stored = Stored(*blocks)
        self.is_symmetric = is_symmetric
        self._is_transposed = not self.matrix.flags.c_contiguous
        self._width = self.matrix.shape[1] + (blocks[-1].shape[1] if len(blocks) > 1 else 0)

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        self.stored.fill(targets, sources, out, out_rows)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        """Where much of each row is needed, streaming all of it is quicker than picking."""
        width = self._width
        by_target = self.is_symmetric and len(targets) < len(sources)
        opened, picked = (targets, sources) if by_target else (sources, targets)
        if self._is_transposed or GATHER_SLOWDOWN * len(picked) < width or not len(opened):
            return super().product(targets, sources, coef, float32)
        step = max(1, STREAMED_VALUES // width)
        parts = [slice(first, first + step) for first in range(0, len(opened), step)]
        if by_target:
            x = np.bincount(sources, coef, width).astype(float, copy=False)
            out = np.zeros(len(targets))
            self.workers.map(lambda p: self.stored.multiply_whole(targets[p], x, out[p]), parts)
            return out
        coef = np.ascontiguousarray(coef)

        def partial_sum(part: slice) -> Floats:
            total = np.zeros(width)
            self.stored.accumulate_whole(sources[part], coef[part], total)
            return total[targets]

        return np.sum(self.workers.map(partial_sum, parts), axis=0)

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))
        # Each row that is opened costs a trip to memory, so a symmetric matrix opens the fewer.
        by_target = self._is_transposed or (self.is_symmetric and len(targets) < len(sources))
        stored = self.transposed().stored if self._is_transposed else self.stored
        coef = np.ascontiguousarray(coef)
        step = max(64 if by_target else GATHERED_SIDE, GATHERED_VALUES // max(len(sources), 1))

        def work(first: int) -> None:
            part = slice(first, first + step)
            for begin in range(0, len(sources), len(sources) if by_target else GATHERED_SIDE):
                self.workers.check()
                if by_target:
                    stored.accumulate_across(targets[part], sources, bounds, coef, out[:, :, part])
                else:
                    edges = np.minimum(np.maximum(bounds, begin), begin + GATHERED_SIDE)
                    stored.accumulate(targets[part], sources, edges, coef, out[:, :, part])

        self.workers.map(work, range(0, len(targets) if len(sources) else 0, step))
        return out

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        return GatheredRows(
            self.stored, samples, self.diagonal(samples), float32, self.workers.recycled
        )

    def diagonal(self, samples: Indices) -> Floats:
        return self.matrix[samples, samples].astype(np.float64)

    def transposed(self) -> GivenGram:
        return GivenGram(self.workers, self.matrix.T, is_symmetric=self.is_symmetric)


class GivenSources:
    """The training samples of a precomputed kernel, of which new samples bring the values."""

    def against(self, X: Reals, workers: Workers) -> Gram:
        return GivenGram(workers, X.T, is_symmetric=False)


def symmetric_part(matrix: Reals, samples: Indices, workers: Workers) -> Reals:
    """The objective sees only the symmetric part of a similarity matrix, so solve for that."""
    roots = np.sqrt(np.abs(matrix[samples, samples], dtype=float))

    def survey(first: int) -> tuple[float, bool]:
        stop = min(first + BLOCK_EDGE, len(samples))
        return survey_symmetry(matrix, samples, roots, _ASYMMETRY, first, stop)

    at_once = None if len(samples) > 4 * BLOCK_EDGE else 1
    surveys = workers.map(survey, range(0, len(samples), BLOCK_EDGE), at_once)
    if max(largest for largest, _ in surveys) > LARGEST_VALUE:
        raise ValueError("The kernel matrix overflows float64 when squared. Scale it down.")
    if all(is_symmetric for _, is_symmetric in surveys):
        return matrix
    symmetric = np.empty_like(matrix)

    def average(first: int) -> None:
        band = slice(first, first + BLOCK_EDGE)
        symmetric[band] = matrix[band] / 2 + matrix[:, band].T / 2

    workers.map(average, range(0, len(matrix), BLOCK_EDGE), at_once)
    return symmetric
