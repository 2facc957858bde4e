"""Kernel matrices that the user supplies, whole or through a function."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from svmkit._data.collection import take
from svmkit._gram.base import LARGEST_VALUE, Gram
from svmkit._gram.kernel_rows import GatheredRows, KernelRows
from svmkit._gram.stored import Stored
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals
from svmkit._validation import canonical

_DIAGONAL_BATCH = 16
_VALUES_PER_CALL = 1 << 18
_ASYMMETRY = 1e-4  # of both samples' largest values: a function may well compute in float32
_CHECKED_ROWS = 256  # at a time, so that checking a matrix needs no copy of it


class StoredGram(Gram):
    """A precomputed kernel, indexed by source and then target. `blocks` are those of `Stored`."""

    is_lazy = True

    def __init__(self, workers: Workers, *blocks: Reals, is_symmetric: bool = True) -> None:
        super().__init__(workers)
        self.matrix = blocks[0]
        self.stored = Stored(*blocks)
        self.is_symmetric = is_symmetric
        self._is_transposed = not self.matrix.flags.c_contiguous

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        self.stored.fill(targets, sources, out, lines)

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        out = np.zeros((len(bounds) - 1, len(coef), len(targets)))
        # Each line that is opened costs a trip to memory, so a symmetric matrix opens the fewer.
        by_target = self._is_transposed or (self.is_symmetric and len(targets) < len(sources))
        stored = self.transposed().stored if self._is_transposed else self.stored
        coef = np.ascontiguousarray(coef)
        step = max(64 if by_target else 4096, 4 * _VALUES_PER_CALL // max(len(sources), 1))

        def work(first: int) -> None:
            part = slice(first, first + step)
            for begin in range(0, len(sources), len(sources) if by_target else 4096):
                self.workers.check()
                if by_target:
                    stored.accumulate_across(targets[part], sources, bounds, coef, out[:, :, part])
                else:
                    edges = np.minimum(np.maximum(bounds, begin), begin + 4096)
                    stored.accumulate(targets[part], sources, edges, coef, out[:, :, part])

        self.workers.map(work, range(0, len(targets) if len(sources) else 0, step))
        return out

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        return GatheredRows(self.stored, rows, self.diagonal(rows), float32, self.workers.recycled)

    def diagonal(self, rows: Indices) -> Floats:
        return self.matrix[rows, rows].astype(np.float64)

    def transposed(self) -> StoredGram:
        return StoredGram(self.workers, self.matrix.T, is_symmetric=self.is_symmetric)


class CallableGram(Gram):
    """A kernel function of two collections, which returns a matrix of their lengths."""

    cost = 100
    thread_safe = False

    def __init__(
        self, function: Callable[[Any, Any], Any], targets: Any, sources: Any, workers: Workers
    ) -> None:
        super().__init__(workers)
        self.function = function
        self.targets = targets
        self.sources = sources
        self._diagonal: dict[int, float] = {}

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        step = _VALUES_PER_CALL // min(len(sources), 512)
        for begin in range(0, len(sources), 512):
            batch = slice(begin, begin + 512)
            right = take(self.sources, sources[batch])
            for first in range(0, len(targets), step):
                self.workers.check()
                part = slice(first, first + step)
                values = self.function(take(self.targets, targets[part]), right)
                shape = len(targets[part]), len(sources[batch])
                out[lines[batch], part] = _checked(values, shape).T

    def symmetric_block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        block = self.block(targets, sources, float32)
        _check_symmetry(block, self.block(sources, targets, float32).T)
        return block

    def square(self, rows: Indices, float32: bool) -> Reals:
        """Nothing is mirrored unseen, so every value in use is the one that prediction gets."""
        block = np.empty((len(rows), len(rows)), np.float32 if float32 else np.float64)
        # In quarters, which keeps what the function allocates well below the block itself.
        halves = [half for half in np.array_split(np.arange(len(rows)), 2) if len(half)]
        for columns, lines in product(halves, halves):
            self.fill(rows[columns], rows[lines], block[:, columns[0] : columns[-1] + 1], lines)
        _check_symmetry(block, block.T)
        return block

    def diagonal(self, rows: Indices) -> Floats:
        missing = np.array([row for row in rows.tolist() if row not in self._diagonal], np.intp)
        for first in range(0, len(missing), _DIAGONAL_BATCH):
            batch = missing[first : first + _DIAGONAL_BATCH]
            values = self.square(batch, float32=False).diagonal()
            self._diagonal.update(zip(batch.tolist(), values.tolist(), strict=True))
        return np.array([self._diagonal[row] for row in rows.tolist()])

    def transposed(self) -> Gram:
        def exchanged(left: Any, right: Any) -> Any:
            return np.transpose(self.function(right, left))

        return CallableGram(exchanged, self.sources, self.targets, self.workers)


def _check_symmetry(block: Reals, mirrored: Reals) -> None:
    column_roots = np.sqrt(np.maximum(block.max(axis=0), -block.min(axis=0)))
    for first in range(0, len(block), _CHECKED_ROWS):
        band = slice(first, first + _CHECKED_ROWS)
        roots = np.sqrt(np.abs(block[band]).max(axis=1))
        if (
            np.abs(block[band] - mirrored[band]) > np.outer(_ASYMMETRY * roots, column_roots)
        ).any():
            raise ValueError(
                "The kernel function is not symmetric: kernel(a, b) differs from kernel(b, a). "
                "Return the mean of the two."
            )


def _checked(values: Any, shape: tuple[int, int]) -> Floats:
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
