"""The kernel matrix of rows on a cluster, for the same solver that runs on one machine.

A working set's rows come to the driver. For a product, its smaller side goes to all workers.
"""

from __future__ import annotations

import threading
from typing import Any

import numpy as np
from scipy import sparse

from svmkit._cluster.parcel import Parcel
from svmkit._cluster.rows import ClusterRows
from svmkit._cluster.shard import Shard, Visitors, bytes_of, shifted
from svmkit._data.layout import Layout
from svmkit._gram.base import Gram
from svmkit._gram.binding import training_gram
from svmkit._gram.kernel_rows import KernelRows
from svmkit._gram.specs import Kernel
from svmkit._gram.vector import VectorKernel
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices, Matrix, Reals

_BYTES_PER_ROUND = 8 << 20  # of rows
_CYCLES_PER_ROUND = 5e9  # on each thread: Ctrl-C frees a worker that soon
_SUBSAMPLE_SIZE = 1000  # samples: enough for a centre and for the mean size of a sparse one


class _Window(threading.local):
    """The rows that this thread fetched last, ascending, and their own matrix."""

    rows: Indices = np.empty(0, np.intp)
    X: Matrix = None
    gram: Gram


class ClusterGram(Gram):
    is_remote = True
    is_lazy = True  # so that the driver holds no long lines

    def __init__(self, kernel: Kernel, X: ClusterRows, used: Indices) -> None:
        super().__init__(X.workers)
        self.kernel = kernel
        self.X = X
        self.thread_safe = not callable(kernel)
        self._parcel = Parcel(kernel)
        self._parcel.seal()  # here, where an error reaches the caller
        sample = X.take(used[scattered(len(used), _SUBSAMPLE_SIZE)])
        self._centre = None
        self._window = _Window()
        if isinstance(kernel, VectorKernel) and kernel.name == "linear":
            self.layout = Layout(sample, np.arange(sample.shape[0]), not sparse.issparse(sample))
            self._centre = self.layout.centre
        lines, float32s, costs = zip(
            *X.ask(Shard.describe, alike=(self._parcel, self._centre)), strict=True
        )
        self._diagonal, self._noise_scale = X.in_row_order(list(lines))
        self.allows_float32 = all(float32s)
        self.cost = max(costs)
        self._most_visitors = _BYTES_PER_ROUND * sample.shape[0] // (bytes_of(sample) + 1) + 1

    def diagonal(self, rows: Indices) -> Floats:
        return self._diagonal[rows]

    def noise_scale(self, rows: Indices) -> Floats:
        return self._noise_scale[rows]

    def transposed(self) -> Gram:
        return self

    def kernel_rows(self, rows: Indices, float32: bool) -> KernelRows:
        places = self._fetched(rows)
        return self._window.gram.kernel_rows(places, float32)

    def fill(self, targets: Indices, sources: Indices, out: Reals, lines: Indices) -> None:
        masks, _, order = self.X.select(targets)
        question = self._visitors(sources), None, out.itemsize == 4
        out[lines] = np.concatenate(self.X.ask(Shard.as_targets, masks, alike=question))[order].T

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if not len(targets) or not len(sources):
            return np.zeros(len(targets))
        if (own := self._places(targets)) is not None and (
            other := self._places(sources)
        ) is not None:
            return self._window.gram.product(own, other, coef, float32)
        visiting, staying = sorted((targets, sources), key=len)
        cycles = self.cost * (1 if float32 else 2.5) * len(staying) / self.X.n_threads
        step = min(self._most_visitors, int(_CYCLES_PER_ROUND / cycles) + 1)
        batches = [slice(first, first + step) for first in range(0, len(visiting), step)]
        masks, cuts, order = self.X.select(staying)
        if staying is targets:
            total: Any = 0
            for batch in batches:
                question = self._visitors(sources[batch]), coef[batch], float32
                total += np.concatenate(self.X.ask(Shard.as_targets, masks, alike=question))
            return total[order]
        shares = np.split(np.bincount(order, coef), cuts)
        parts = (
            self.X.ask(Shard.as_sources, masks, shares, alike=(self._visitors(targets[b]), float32))
            for b in batches
        )
        return np.concatenate([np.sum(part, axis=0) for part in parts])

    def _places(self, rows: Indices) -> Indices | None:
        """Return the places of these rows in the window, if all are there."""
        held = self._window.rows
        if len(rows) > len(held):
            return None
        places = held.searchsorted(rows)
        return places if np.array_equal(held.take(places, mode="clip"), rows) else None

    def _fetched(self, rows: Indices) -> Indices:
        """Return the places of these rows in the window, which is replaced if it lacks any."""
        if (places := self._places(rows)) is not None:
            return places
        window, (held, places) = self._window, np.unique(rows, return_inverse=True)
        window.X = self.X.take(held)
        window.rows = held
        own = shifted(window.X, self._centre)
        window.gram = training_gram(self.kernel, own, np.arange(len(held)), self.workers, False)
        return places

    def _visitors(self, rows: Indices) -> Visitors:
        places = self._places(rows)
        X = self.X.take(rows) if places is None else self._window.X[places]
        return Visitors(X, self._parcel, self._centre)
