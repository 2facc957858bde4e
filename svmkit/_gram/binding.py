"""Binds a kernel, as the user named it, to data."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from svmkit._gram.base import Gram
from svmkit._gram.layout import Layout, densified_if_cheap, variance
from svmkit._gram.supplied import CallableGram, StoredGram
from svmkit._gram.vector import VectorGram, VectorKernel
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

Kernel: TypeAlias = VectorKernel | Literal["precomputed"] | Callable[[Any, Any], Any]

# Leaves room to square a kernel value and to sum many of them.
_LARGEST_VALUE = 1e140


def is_built_in(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel != "precomputed"


def resolved(
    kernel: Any,
    gamma: str | float,
    degree: int,
    coef0: float,
    X: Any,
    rows: Indices,
    counts: Floats,
) -> Kernel:
    """Return the kernel that these parameters name, for X[rows] counted `counts[rows]` times."""
    if not is_built_in(kernel):
        return kernel
    if gamma == "auto" or kernel == "linear":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        with np.errstate(over="ignore", invalid="ignore"):
            spread = variance(X, rows, counts[rows])
        if not math.isfinite(spread):
            raise ValueError("The variance of X overflows float64. Scale the features.")
        gamma = 1 / (X.shape[1] * spread) if spread else 1
    return VectorKernel(kernel, float(gamma), int(degree), float(coef0))


def training_gram(kernel: Kernel, X: Any, rows: Indices, workers: Workers, balanced: bool) -> Gram:
    """Return the square kernel matrix of X, of which only `rows` will be read.

    `balanced` promises coefficients that sum to zero. A shift of the data then only moves the
    intercept of a linear model, so the linear kernel is centred too.
    """
    if callable(kernel):
        return CallableGram(kernel, X, X, workers)
    if not isinstance(kernel, VectorKernel):
        return StoredGram(workers, _symmetric(X, rows))
    layout = Layout(X, rows, centred=kernel.name == "rbf" or (kernel.name == "linear" and balanced))
    held = layout.hold(X)
    gram = VectorGram(kernel, layout, held, held, workers)
    with np.errstate(over="ignore", invalid="ignore"):
        largest = held.squared_norms[rows].max()
        if not (kernel.scale * largest < 1e300 and gram.magnitude(largest) < _LARGEST_VALUE):
            raise ValueError(
                f"The {kernel.name} kernel overflows float64 on this data. Scale the features"
                + (", or lower degree or gamma." if kernel.name == "poly" else ".")
            )
    return gram


def _symmetric(matrix: Reals, rows: Indices) -> Reals:
    """The objective sees only the symmetric part of a similarity matrix, so solve for that."""
    sample = rows[:: len(rows) // 128 + 1]
    block = matrix[np.ix_(sample, sample)]
    if np.abs(block).max() > _LARGEST_VALUE:
        raise ValueError("The kernel matrix overflows float64 when squared. Scale it down.")
    if np.abs(block - block.T).max() <= 1e-12 * np.abs(block).max():
        return matrix
    symmetric = matrix + matrix.T
    symmetric /= 2
    return symmetric


class Basis:
    """The rows that a model is expanded in, ready to be paired with new rows.

    `vectors` holds them; for a precomputed kernel, it holds their columns in the user's matrix.
    """

    def __init__(self, kernel: Kernel, vectors: Any, size: int, workers: Workers) -> None:
        self.kernel, self.vectors, self.workers = kernel, vectors, workers
        self.sources: Indices = vectors if kernel == "precomputed" else np.arange(size)
        if isinstance(kernel, VectorKernel):
            vectors = densified_if_cheap(vectors)
            self._layout = Layout(vectors, self.sources, centred=kernel.name == "rbf")
            self._held = self._layout.hold(vectors)

    def against(self, X: Any) -> Gram:
        """Return the kernel matrix with X as targets and this basis as sources."""
        if isinstance(self.kernel, VectorKernel):
            rows = self._layout.hold(X)
            return VectorGram(self.kernel, self._layout, rows, self._held, self.workers)
        if callable(self.kernel):
            return CallableGram(self.kernel, X, self.vectors, self.workers)
        return StoredGram(self.workers, X.T, is_symmetric=False)
