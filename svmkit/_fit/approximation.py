"""Chooses a feature map for a kernel, and presents mapped rows to the linear solvers."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from svmkit._data.collection import count
from svmkit._data.design import Design
from svmkit._data.mapped import FeatureMap, MappedFeatures
from svmkit._dense import eigen
from svmkit._fit.limits import check_memory
from svmkit._gram.base import Gram
from svmkit._gram.binding import Basis, training_gram
from svmkit._gram.specs import Kernel, Term
from svmkit._gram.vector import VectorKernel
from svmkit._sampling import scattered
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

WAVE = VectorKernel("wave")
_BLOCK_VALUES = 1 << 20
_SINGLE_FROM_VALUES = 1 << 21
# Eigenvalues of the landmarks' matrix. Below this share of the largest they are rounding; below
# this share of the mean, whitening would magnify the rounding of float32 too much.
_LEAST_EIGENVALUE = 1e-12
_LEAST_IN_SINGLE = 1e-4
_LANDMARKS_WHEN_LATE = 256  # whose eigenvectors take some milliseconds
_CENTRE_SAMPLES = 1000  # their mean is within 3% of a standard deviation


def _check_components_fit(n_components: int, n_features: int = 0) -> None:
    size = 8 * n_components * (6 * n_components + 3 * n_features)
    check_memory(size, f"n_components={n_components:,}", "Lower n_components.")


def landmarks(weights: Floats, most: int, random: np.random.RandomState) -> Indices:
    """Draw distinct rows in proportion to their weight: the first of exponential clocks to ring."""
    rows = np.flatnonzero(weights)
    if len(rows) > most:
        keys = random.standard_exponential(len(rows)) / weights[rows]
        rows = np.sort(rows[np.argpartition(keys, most)[:most]])
    _check_components_fit(len(rows))
    eigen.check_size(len(rows), "Nystroem's method", "Lower n_components.")
    return rows


def frequencies(kernel: Kernel, d: int, n: int, random: np.random.RandomState) -> Floats:
    """Draw n vectors for `WAVE`, in opposite pairs, which span a sine and a cosine."""
    rbf, columns = kernel[:2] if isinstance(kernel, Term) else (kernel, None)
    if not (isinstance(rbf, VectorKernel) and rbf.name == "rbf"):
        raise ValueError("method='fourier' needs the RBF kernel. Use method='nystroem'.")
    _check_components_fit(n, d)
    uses = np.ones(d) if columns is None else np.bincount(columns, minlength=d)
    half = random.standard_normal(((n + 1) // 2, d)) * np.sqrt(2 * rbf.gamma * uses) / math.tau
    return np.concatenate([half, -half])[:n]


def _eigensystem(
    gram: Gram, sources: Indices, is_late: Callable[[], bool]
) -> tuple[Floats, Floats]:
    """Return that of the landmarks' matrix or, once time is up, of a few landmarks alone."""

    def check() -> None:
        if is_late():
            raise TimeoutError

    square = np.asarray(gram.square(sources, float32=False), float)
    try:
        return eigen.eigh(square.T, gram.workers, check)
    except TimeoutError:
        few = scattered(len(sources), _LANDMARKS_WHEN_LATE)
        square = np.asarray(gram.square(sources[few], float32=False), float)
        axes = np.zeros((len(sources), len(few)))
        spectrum, axes[few] = eigen.eigh(square.T, gram.workers)
        return spectrum, axes


def feature_map(
    kernel: Kernel,
    vectors: Any,
    X: Any,
    workers: Workers,
    is_late: Callable[[], bool] = lambda: False,
) -> FeatureMap:
    """Return the map on `vectors`, which are frequencies or landmarks, for the rows of X."""
    m = count(vectors)
    basis = Basis(kernel, vectors, m)
    lock = threading.Lock()
    float32 = count(X) * m >= _SINGLE_FROM_VALUES
    whitening: Floats | float
    if kernel == WAVE:
        gram = basis.against(vectors[:1], workers)
        whitening = math.sqrt(2 / m)
        n_features = m
        norm = 1.0
    else:
        own = X if kernel == "precomputed" else vectors
        gram = training_gram(kernel, own, basis.sources, workers, balanced=False)
        spectrum, axes = _eigensystem(gram, basis.sources, is_late)
        # An indefinite kernel is flipped.
        sizes = np.abs(spectrum) if spectrum.any() else np.ones_like(spectrum)
        kept = sizes > _LEAST_EIGENVALUE * sizes.max()
        whitening = axes.T[kept] / np.sqrt(sizes[kept, None])
        n_features = int(kept.sum())
        norm = float(sizes.mean())
        float32 &= sizes[kept].min() > _LEAST_IN_SINGLE * norm

    def values(samples: Any) -> Reals:
        with nullcontext() if gram.thread_safe else lock:
            own = basis.against(samples, workers)
            rows = np.arange(count(samples))
            block = own.block(rows, basis.sources, float32 and own.allows_float32)
        if block.itemsize == 8 and not max(block.max(), -block.min()) < 1e70:
            raise ValueError("The kernel overflows float64 on this data. Scale the features.")
        return block

    widest = max(m, vectors.shape[1] // 4 if kernel == WAVE else 0)  # sparse rows are made dense
    block_rows = int(np.clip(_BLOCK_VALUES // widest, 16, 4096))
    return FeatureMap(values, whitening, n_features, gram.cost * m, norm, block_rows)


def mapped_design(
    features: FeatureMap,
    X: Any,
    rows: Indices,
    budget: float,
    workers: Workers,
    is_late: Callable[[], bool] = lambda: False,
) -> Design:
    """Return X[rows]'s features and an intercept: held within `budget` bytes, or else streamed.

    Held features that are not made in time stay zero, so the caller must then warn of `max_time`.
    """
    mapped = MappedFeatures(features, X, rows, 1)
    size = len(rows) * features.n_features
    float32 = size >= _SINGLE_FROM_VALUES and 1e-20 < features.typical_norm < 1e20
    if size * (4 if float32 else 8) > budget:
        return Design(mapped, workers)
    matrix = np.zeros((len(rows), features.n_features), np.float32 if float32 else np.float64)
    places = np.arange(len(rows))

    def fill(first: int) -> None:
        if is_late():
            return
        for part, values in mapped.blocks(places[first : first + features.block_rows]):
            matrix[first : first + len(part)] = features.whitened(values)

    workers.map(fill, range(0, len(rows), features.block_rows))
    centre = matrix[scattered(len(rows), _CENTRE_SAMPLES)].mean(axis=0, dtype=np.float64)
    return Design.of(matrix, places, 1, workers, centre)
