"""The kernel matrix on a GPU, for the same solver that runs without one.

The card computes each working set's block, and the products that bring the other gradients up to
date. Nothing is cached: a value is quicker to compute there than to read here.
"""

from collections.abc import Iterator
from itertools import product

import cupy
import cupyx
import numpy as np

from svmkit._cuda.card import Card
from svmkit._cuda.values import DeviceValues, VectorValues
from svmkit._gram.base import Gram
from svmkit._gram.kernel_rows import BlockRows, KernelRows
from svmkit._plan.cuda import launch_shape, scratch_bytes
from svmkit._plan.storage import KernelCosts, Origin
from svmkit._typing import Floats, Indices, Reals


class CudaGram(Gram):
    """The square matrix `on_host`, which gives only what is known of each sample by itself."""

    def __init__(self, on_host: Gram, card: Card) -> None:
        super().__init__(on_host.workers)
        self._on_host = on_host
        self._card = card
        self.layout = on_host.layout
        self.features = on_host.features
        precisions: list[type] = [np.float64]
        precisions += [np.float32] * on_host.costs.allows_float32
        with card.stream():
            self._values = DeviceValues.of(on_host, card, precisions)
        self._scratch_bytes = scratch_bytes(card.free_bytes())
        self._costs = on_host.costs._replace(
            origin=Origin.GPU, cycles=1, product_share=self._values.cycles
        )

    @property
    def costs(self) -> KernelCosts:
        return self._costs

    def diagonal(self, samples: Indices) -> Floats:
        return self._on_host.diagonal(samples)

    def noise_scale(self, samples: Indices) -> Floats:
        return self._on_host.noise_scale(samples)

    def fill(self, targets: Indices, sources: Indices, out: Reals, out_rows: Indices) -> None:
        out[out_rows] = self.block(targets, sources, out.itemsize == 4)

    def block(self, targets: Indices, sources: Indices, float32: bool) -> Reals:
        out = np.empty((len(sources), len(targets)), np.float32 if float32 else np.float64)
        self._download(sources, targets, out)
        return out

    def square(self, samples: Indices, float32: bool, out: Reals | None = None) -> Reals:
        assert out is None  # the plan holds nothing that a GPU computes
        return self.block(samples, samples, float32)

    def kernel_rows(self, samples: Indices, float32: bool) -> KernelRows:
        with self._card.stream():
            out = cupyx.empty_pinned((len(samples),) * 2, np.float32 if float32 else np.float64)
        self._download(samples, samples, out)
        return BlockRows(out)

    def _download(self, rows: Indices, columns: Indices, out: Reals) -> None:
        values = self._values
        shape = len(rows), len(columns)
        with self._card.stream():
            for down, across in self._launches(*shape, values.block_bytes, out.itemsize == 4):
                block = values.block(rows[down], columns[across], out.dtype.type)
                if out[down, across].flags.c_contiguous:
                    block.get(out=out[down, across])
                else:
                    out[down, across] = block.get()

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        total = np.zeros(len(targets))
        unit = np.abs(coef).max(initial=0)  # which keeps any coefficients in the range of float32
        if not unit:
            return total
        if self.features:
            return self._through_weights(targets, sources, coef)
        scaled = (coef / unit).astype(np.float32) if float32 else coef
        values = self._values
        with self._card.stream():
            shape = len(targets), len(sources)
            for down, across in self._launches(*shape, values.product_bytes, float32):
                total[down] += values.product(targets[down], sources[across], scaled[across]).get()
        return unit * total if float32 else total

    def _through_weights(self, targets: Indices, sources: Indices, coef: Floats) -> Floats:
        """The linear kernel's product is two passes over the samples, in float64."""
        values = self._values
        assert isinstance(values, VectorValues)
        step = max(1, self._scratch_bytes // (3 * values.centre.nbytes))
        total = np.empty(len(targets))
        with self._card.stream():
            weights = cupy.zeros_like(values.centre)
            for first in range(0, len(sources), step):
                part = slice(first, first + step)
                weights += cupy.asarray(coef[part]) @ (values.exact[sources[part]] - values.centre)
            for first in range(0, len(targets), step):
                part = slice(first, first + step)
                total[part] = ((values.exact[targets[part]] - values.centre) @ weights).get()
        return total

    def _launches(
        self, n_rows: int, n_columns: int, bytes_per_value: float, float32: bool
    ) -> Iterator[tuple[slice, slice]]:
        """Yield the rows and columns of parts that fit the card's memory, and end soon."""
        if not n_rows or not n_columns:
            return
        most = int(self._scratch_bytes / bytes_per_value)
        height, width = launch_shape(n_rows, n_columns, most, self._values.cycles, float32)
        for row, column in product(range(0, n_rows, height), range(0, n_columns, width)):
            self.workers.check()
            yield slice(row, row + height), slice(column, column + width)
