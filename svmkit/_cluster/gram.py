"""The kernel matrix of samples on a cluster, for the same solver that runs on one machine.

A working set's samples come to the driver. For a product, its smaller side goes to all workers.
"""

import threading

import numpy as np
from scipy import sparse

from svmkit._cluster.parcel import Parcel
from svmkit._cluster.rows import ClusterRows
from svmkit._cluster.shard import Broadcast, Shard, bytes_of, shifted
from svmkit._data.layout import Layout
from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import KernelRows
from svmkit._plan.storage import FLOAT64_SLOWDOWN, KernelCosts, Origin
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices, Matrix, Reals
from svmkit.kernels import Kernel

_BYTES_PER_ROUND = 8 << 20  # of samples
_CYCLES_PER_ROUND = 5e9  # on each thread: Ctrl-C frees a worker that soon
_SUBSAMPLE_SIZE = 1000  # samples: enough for a centre and for the mean size of a sparse one


class _Window(threading.local):
    """The samples that this thread fetched last, ascending, and their own matrix."""

    samples: Indices = np.empty(0, np.intp)
    X: Matrix = None
    gram: Gram


class ClusterGram(Gram):
    def __init__(self, kernel: Kernel, X: ClusterRows, used: Indices) -> None:
        super().__init__(X.workers)
        self.kernel = kernel
        self.X = X
        self._parcel = Parcel(kernel)
        self._parcel.seal()  # here, where an error reaches the caller
        sample = X[used[scattered(len(used), _SUBSAMPLE_SIZE)]]
        self._centre = None
        self._window = _Window()
        if kernel._is_linear and not sparse.issparse(sample):
            self.layout = Layout(sample, np.arange(sample.shape[0]), centred=True)
            self._centre = self.layout.centre
        scales, costs = zip(*X.ask(Shard.describe, alike=(self._parcel, self._centre)), strict=True)
        self._diagonal, self._noise_scale = X.in_row_order(list(scales))
        allows_float32 = all(own.allows_float32 for own in costs)
        cycles = max(own.cycles for own in costs)
        self._costs = KernelCosts(
            Origin.REMOTE, cycles, allows_float32, is_thread_safe=costs[0].is_thread_safe
        )
        self._most_broadcast = _BYTES_PER_ROUND * sample.shape[0] // (bytes_of(sample) + 1) + 1

    @property
    def costs(self) -> KernelCosts:
        return self._costs

    def diagonal(self, samples: Indices) -> Floats:
        return self._diagonal[samples]

    def noise_scale(self, samples: Indices) -> Floats:
        return self._noise_scale[samples]

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        indices = self._fetched(samples)
        return self._window.gram.kernel_rows(indices, float32)

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        masks, _, order = self.X.select(targets)
        question = self._broadcast(sources), None, out.itemsize == 4
        out[out_rows] = np.concatenate(self.X.ask(Shard.as_targets, masks, alike=question))[order].T

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if not len(targets) or not len(sources):
            return np.zeros(len(targets))
        if (own := self._indices(targets)) is not None and (
            other := self._indices(sources)
        ) is not None:
            return self._window.gram.product(own, other, coef, float32)
        sent, staying = sorted((targets, sources), key=len)
        cycles = self.costs.cycles * len(staying) / self.X.n_threads
        cycles *= 1 if float32 else FLOAT64_SLOWDOWN
        step = min(self._most_broadcast, int(_CYCLES_PER_ROUND / cycles) + 1)
        batches = [slice(first, first + step) for first in range(0, len(sent), step)]
        masks, cuts, order = self.X.select(staying)
        if staying is targets:
            total = np.zeros(order.max() + 1)
            for batch in batches:
                question = self._broadcast(sources[batch]), coef[batch], float32
                total += np.concatenate(self.X.ask(Shard.as_targets, masks, alike=question))
            return total[order]
        shares = np.split(np.bincount(order, coef), cuts)
        parts = (
            self.X.ask(
                Shard.as_sources, masks, shares, alike=(self._broadcast(targets[b]), float32)
            )
            for b in batches
        )
        return np.concatenate([np.sum(part, axis=0) for part in parts])

    def _indices(self, samples: Indices) -> Indices | None:
        """Return the indices of these samples in the window, if all are there."""
        held = self._window.samples
        if len(samples) > len(held):
            return None
        indices = held.searchsorted(samples)
        return indices if np.array_equal(held.take(indices, mode="clip"), samples) else None

    def _fetched(self, samples: Indices) -> Indices:
        """Return the indices of these samples in the window, which is replaced if it lacks any."""
        if (indices := self._indices(samples)) is not None:
            return indices
        window = self._window
        held, indices = np.unique(samples, return_inverse=True)
        window.X = self.X[held]
        window.samples = held
        own = shifted(window.X, self._centre)
        window.gram = self.kernel._gram(own, np.arange(len(held)), self.workers, False)
        return indices

    def _broadcast(self, samples: Indices) -> Broadcast:
        indices = self._indices(samples)
        X = self.X[samples] if indices is None else self._window.X[indices]
        return Broadcast(X, self._parcel, self._centre)
