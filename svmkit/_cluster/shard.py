"""What runs on a worker: one shard of the rows, and its part of each product."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker
from scipy import sparse
from sklearn.utils import check_array

from svmkit._cluster.parcel import Parcel, portable
from svmkit._gram.base import Gram, Sources
from svmkit._plan.storage import KernelCosts
from svmkit._sampling import scattered
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix, Reals
from svmkit._validation import canonical
from svmkit.kernels import Kernel

# Samples in a run. They are dealt in short runs, so that sorted classes are spread evenly.
_RUN = 61


class Broadcast(NamedTuple):
    """Rows that come to meet a shard's. Both are measured from `centre`, if there is one."""

    X: Matrix
    kernel: Parcel[Kernel]
    centre: Floats | None


def owners(rows: Indices, n_shards: int) -> Indices:
    """Return each sample's shard. Each turn of `n_shards` runs gives one run to every shard."""
    runs = rows // _RUN
    turns = runs // n_shards
    n_turns = int(turns.max(initial=0)) + 1
    # Turns start at pseudo-random shards, or periodic samples could all meet the same one. The
    # first starts at shard 0, so that a few samples leave only the last shards empty.
    starts = scattered(n_turns * n_shards, n_turns)
    return (runs + starts[turns] - starts[0]) % n_shards


def stacked(parts: Sequence[Matrix]) -> Matrix:
    if any(map(sparse.issparse, parts)):
        return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
    return np.concatenate(parts)


def bytes_of(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(bytes_of, value))
    return 12 * value.nnz if sparse.issparse(value) else getattr(value, "nbytes", 0)


def checksum(X: Matrix) -> int:
    total = 0
    for array in (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,):
        total = zlib.crc32(array, total)
    return total


def checked_chunk(chunk: Any) -> Matrix:
    options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
    return canonical(check_array(canonical(chunk), ensure_min_samples=0, input_name="X", **options))


def dealt(chunk: Matrix, first_row: int, shard: int, n_shards: int) -> Matrix:
    return chunk[np.flatnonzero(owners(first_row + np.arange(chunk.shape[0]), n_shards) == shard)]


class Shard:
    """An actor on some of the rows.

    Methods take rows of the shard as a packed mask, and answer for them in ascending order.
    """

    def __init__(self, X: Matrix) -> None:
        self.X = X
        self.n_threads = get_worker().state.nthreads
        self._sources: Sources | None = None

    def answer(self, method: Callable[..., Any], *arguments: Any) -> Any:
        """Run a method on this worker's threads. Its error is returned, to tell it from a loss."""
        try:
            with Workers(self.n_threads) as workers:
                return method(self, *arguments, workers)
        except Exception as error:
            return portable(error)

    def rows(self, mask: np.ndarray, workers: Workers) -> Matrix:
        return self.X[_unpacked(mask)]

    def moments(self, sample_weight: Floats, origin: Floats, workers: Workers) -> Floats:
        """Return the weighted sums of each column's distance from `origin`, and of its square."""
        if sparse.issparse(self.X):
            X = self.X.astype(float)
            return np.stack([sample_weight @ X, sample_weight @ X.power(2)])
        total = np.zeros((2, len(origin)))
        step = (1 << 20) // len(origin) + 1
        with np.errstate(over="ignore", invalid="ignore"):
            for first in range(0, len(sample_weight), step):
                block = self.X[first : first + step] - origin
                total += sample_weight[first : first + step] @ np.stack([block, block * block])
        return total

    def describe(
        self, kernel: Parcel[Kernel], centre: Floats | None, workers: Workers
    ) -> tuple[Floats, KernelCosts]:
        """Return the diagonal and the noise scales, and the kernel's costs."""
        rows = np.arange(self.X.shape[0])
        gram = kernel.open()._gram(shifted(self.X, centre), rows, workers, centred=False)
        return np.stack([gram.diagonal(rows), gram.noise_scale(rows)]), gram.costs

    def as_targets(
        self,
        mask: np.ndarray,
        broadcast: Broadcast,
        coef: Floats | None,
        float32: bool,
        workers: Workers,
    ) -> Reals:
        """Return K[own rows, broadcast] @ coef, or without `coef` that block."""
        gram = self._against(broadcast, workers).transposed()
        sources = _all(broadcast.X)
        if coef is None:
            return gram.block(_unpacked(mask), sources, float32).T
        return gram.product(_unpacked(mask), sources, coef, float32)

    def as_sources(
        self, mask: np.ndarray, coef: Floats, broadcast: Broadcast, float32: bool, workers: Workers
    ) -> Floats:
        """Return K[broadcast, own rows] @ coef."""
        gram = self._against(broadcast, workers)
        return gram.product(_all(broadcast.X), _unpacked(mask), coef, float32)

    def _against(self, broadcast: Broadcast, workers: Workers) -> Gram:
        X, kernel, centre = broadcast
        if self._sources is None:
            self._sources = kernel.open()._sources(shifted(self.X, centre))
        return self._sources.against(shifted(X, centre), workers)


def shifted(X: Matrix, centre: Floats | None) -> Matrix:
    return X if centre is None else X - centre


def _unpacked(mask: np.ndarray) -> Indices:
    return np.flatnonzero(np.unpackbits(mask).view(bool))


def _all(X: Matrix) -> Indices:
    return np.arange(X.shape[0])
