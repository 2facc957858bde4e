"""A kernel matrix that the user's function computes, a block at a time."""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.collection import take
from svmkit._gram.base import LARGEST_VALUE, Gram
from svmkit._plan.storage import KernelCosts, Origin
from svmkit._plan.tiles import BLOCK_EDGE, FUNCTION_CYCLES, FUNCTION_DIAGONAL, FUNCTION_EDGE
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, KernelFunction, Matrix, Reals
from svmkit._validation import canonical

_ASYMMETRY = 1e-4  # of both samples' largest values: a function may well compute in float32


class FunctionGram(Gram):
    """A kernel function of two collections, which returns a matrix of their lengths."""

    costs = KernelCosts(Origin.FUNCTION, FUNCTION_CYCLES, is_thread_safe=False)

    def __init__(
        self, function: KernelFunction, targets: Collection, sources: Collection, workers: Workers
    ) -> None:
        super().__init__(workers)
        self.function = function
        self.targets = targets
        self.sources = sources
        self._diagonal: dict[int, float] = {}

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        step = FUNCTION_EDGE**2 // min(len(sources), FUNCTION_EDGE)
        for begin in range(0, len(sources), FUNCTION_EDGE):
            batch = slice(begin, begin + FUNCTION_EDGE)
            right = take(self.sources, sources[batch])
            for first in range(0, len(targets), step):
                self.workers.check()
                part = slice(first, first + step)
                values = self.function(take(self.targets, targets[part]), right)
                shape = len(targets[part]), len(sources[batch])
                out[out_rows[batch], part] = _checked(values, shape).T

    def symmetric_block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        block = self.block(targets, sources, float32)
        _check_symmetry(block, self.block(sources, targets, float32).T)
        return block

    def square(self, samples: Indices, float32: bool, out: Reals | None = None) -> Reals:
        """Nothing is mirrored unseen, so every value in use is the one that prediction gets."""
        dtype = np.float32 if float32 else np.float64
        block = np.empty((len(samples), len(samples)), dtype) if out is None else out
        # In quarters, which keeps what the function allocates well below the block itself.
        halves = [half for half in np.array_split(np.arange(len(samples)), 2) if len(half)]
        for columns, out_rows in product(halves, halves):
            self.fill(
                samples[columns],
                samples[out_rows],
                block[:, columns[0] : columns[-1] + 1],
                out_rows,
            )
        _check_symmetry(block, block.T)
        return block

    def diagonal(self, samples: Indices) -> Floats:
        missing = np.array(
            [sample for sample in samples.tolist() if sample not in self._diagonal], np.intp
        )
        for first in range(0, len(missing), FUNCTION_DIAGONAL):
            batch = missing[first : first + FUNCTION_DIAGONAL]
            values = self.square(batch, float32=False).diagonal()
            self._diagonal.update(zip(batch.tolist(), values.tolist(), strict=True))
        return np.array([self._diagonal[sample] for sample in samples.tolist()])

    def transposed(self) -> Gram:
        def exchanged(left: Collection, right: Collection) -> np.ndarray:
            return np.transpose(self.function(right, left))

        return FunctionGram(exchanged, self.sources, self.targets, self.workers)


class FunctionSources(NamedTuple):
    function: KernelFunction
    samples: Collection

    def against(self, X: Collection, workers: Workers) -> Gram:
        return FunctionGram(self.function, X, self.samples, workers)


def _check_symmetry(block: Reals, mirrored: Reals) -> None:
    column_roots = np.sqrt(np.maximum(block.max(axis=0), -block.min(axis=0)))
    for first in range(0, len(block), BLOCK_EDGE):
        band = slice(first, first + BLOCK_EDGE)
        roots = np.sqrt(np.abs(block[band]).max(axis=1))
        if (
            np.abs(block[band] - mirrored[band]) > np.outer(_ASYMMETRY * roots, column_roots)
        ).any():
            raise ValueError(
                "The kernel function is not symmetric: kernel(a, b) differs from kernel(b, a). "
                "Return the mean of the two."
            )


def _checked(values: Matrix, shape: tuple[int, int]) -> Floats:
    matrix = np.asarray(canonical(values).toarray() if sparse.issparse(values) else values, float)
    if matrix.shape != shape:
        raise ValueError(
            f"The kernel function returned shape {matrix.shape} for {shape[0]} and {shape[1]} "
            f"samples; it must return shape {shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("The kernel function returned NaN or infinity.")
    if max(matrix.max(), -matrix.min()) > LARGEST_VALUE:
        raise ValueError("The kernel function's values overflow float64 when squared. Scale them.")
    return matrix
