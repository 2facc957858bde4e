"""A kernel matrix that was computed in full, for problems that will read most of it."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import GatheredRows, KernelRows
from svmkit._gram.supplied import StoredGram
from svmkit._typing import Floats, Indices, Reals

# In rows. A whole symmetric matrix costs about as much as a quarter of its lines in small batches.
_SMALLEST = 400
_LARGEST_ALONE = 3000
_LARGEST_SHARED = 8000


class HeldGram(Gram):
    """`source` on `rows`, read from `blocks` unless more digits are asked for than they hold."""

    is_lazy = is_held = True

    def __init__(self, source: Gram, rows: Indices, *blocks: Reals) -> None:
        super().__init__(source.workers)
        self.source = source
        self.allows_float32 = source.allows_float32
        self.features = source.features
        self.layout = source.layout
        self._held = StoredGram(source.workers, *blocks)
        self._is_float32 = blocks[0].itemsize == 4
        self._diagonal = source.diagonal(rows)
        self._places = np.empty(rows.max() + 1, np.intp)
        self._places[rows] = np.arange(len(rows))

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        if self._is_float32 and out.itemsize == 8:
            self.source.fill(targets, sources, out, lines)
        else:
            self._held.fill(self._places[targets], self._places[sources], out, lines)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if self.features or (self._is_float32 and not float32):
            return self.source.product(targets, sources, coef, float32)
        return self._held.product(self._places[targets], self._places[sources], coef, float32)

    def products(
        self, targets: Indices, sources: Indices, bounds: Indices, coef: Floats, float32: bool
    ) -> Floats:
        if self._is_float32 and not float32:
            return self.source.products(targets, sources, bounds, coef, float32)
        return self._held.products(
            self._places[targets], self._places[sources], bounds, coef, float32
        )

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        if self._is_float32 and not float32:
            return self.source.kernel_rows(rows, float32)
        return GatheredRows(
            self._held.stored,
            self._places[rows],
            self.diagonal(rows),
            float32,
            self.workers.recycled,
        )

    def diagonal(self, rows: Indices) -> Floats:
        return self._diagonal[self._places[rows]]

    def noise_scale(self, rows: Indices) -> Floats:
        return self.source.noise_scale(rows)

    def transposed(self) -> Gram:
        return self


def held_if_worthwhile(gram: Gram, rows: Indices, n_problems: int, budget: int) -> Gram:
    """Return `gram`, held in full if `n_problems` on these rows would read much of it anyway."""
    largest = _LARGEST_ALONE if n_problems == 1 else _LARGEST_SHARED
    if (
        _gains_by_holding(gram)
        and _SMALLEST < len(rows) <= largest
        and matrix_bytes(gram, len(rows)) <= budget
    ):
        return HeldGram(gram, rows, gram.square(rows, gram.allows_float32))
    return gram


class ClassBlocks:
    """Each class's kernel block, computed once for all its pairs, within half of `budget`.

    A pair then computes only the block between its classes.
    """

    def __init__(self, gram: Gram, members: list[Indices], budget: int) -> None:
        self.gram = gram
        self.members = members
        sizes = np.array([len(rows) for rows in members])
        self.held = np.zeros(len(members), bool)
        if _gains_by_holding(gram) and sizes.max() > _SMALLEST / 2:
            order = np.argsort(sizes, kind="stable")
            self.held[order] = np.cumsum(matrix_bytes(gram, sizes[order])) <= budget / 2
            self.held &= (sizes > 0) & (sizes <= _LARGEST_SHARED / 2)
        self.bytes = int(matrix_bytes(gram, sizes[self.held]).sum())
        classes = np.flatnonzero(self.held).tolist()
        squares = gram.workers.map(lambda c: gram.square(members[c], gram.allows_float32), classes)
        self._squares = dict(zip(classes, squares, strict=True))

    def pair(self, i: int, j: int, rows: Indices) -> Gram:
        """Return the kernel matrix for `rows`, which are class i's and then class j's."""
        if not (self.held[i] and self.held[j]) or len(rows) <= _SMALLEST:
            return self.gram
        cross = self.gram.block(self.members[j], self.members[i], self.gram.allows_float32)
        return HeldGram(self.gram, rows, self._squares[i], cross, self._squares[j])


def _gains_by_holding(gram: Gram) -> bool:
    """A user's function is asked only for what is needed; a lazy kernel needs no help."""
    return gram.thread_safe and not gram.is_lazy


def matrix_bytes(gram: Gram, edge: Any) -> Any:
    return (4 if gram.allows_float32 else 8) * edge**2
