"""Binds a resolved kernel to data."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmkit._data.layout import Layout, densified_if_cheap
from svmkit._gram.base import LARGEST_VALUE, Gram
from svmkit._gram.blend import BlendGram
from svmkit._gram.specs import Blend, Kernel, Term
from svmkit._gram.stored import survey_symmetry
from svmkit._gram.supplied import CallableGram, StoredGram
from svmkit._gram.tiled import TiledGram
from svmkit._gram.vector import VectorGram, VectorKernel
from svmkit._threads import Workers
from svmkit._typing import Indices, Reals

_ASYMMETRY = 1e-12  # of the diagonal's size: up to here it is float64's rounding
_SURVEYED_ROWS = 256  # of a precomputed matrix, between two looks at Ctrl-C


class _Prepared:
    """Rows in the layout that a compiled kernel reads, or in one for each part of a blend."""

    def __init__(
        self, kernel: VectorKernel | Term | Blend, X: Any, rows: Indices, balanced: bool = False
    ) -> None:
        self.kernel = kernel
        if isinstance(kernel, Blend):
            self.parts = [_Prepared(part, X, rows) for part in kernel.parts]
            return
        self.vector = kernel.kernel if isinstance(kernel, Term) else kernel
        X = kernel.features(X) if isinstance(kernel, Term) else X
        centred = self.vector.is_radial or (self.vector.name == "linear" and balanced)
        self.layout = Layout(X, rows, centred, power=1 if self.vector.name == "laplacian" else 2)
        self.held = self.layout.hold(X)

    def against(self, X: Any, workers: Workers) -> TiledGram:
        """Return the kernel matrix with X as targets, or for None these rows themselves."""
        kernel = self.kernel
        if isinstance(kernel, Blend):
            grams = [part.against(X, workers) for part in self.parts]
            return BlendGram(grams, kernel.weights, kernel.is_product)
        targets = self.held
        if X is not None:
            targets = self.layout.hold(kernel.features(X) if isinstance(kernel, Term) else X)
        gram = VectorGram(self.vector, self.layout, targets, self.held, workers)
        if isinstance(kernel, Term):
            gram.features = None  # a model on other columns than the user's has no `coef_`
        return gram


def training_gram(kernel: Kernel, X: Any, rows: Indices, workers: Workers, balanced: bool) -> Gram:
    """Return the square kernel matrix of X, of which only `rows` will be read.

    `balanced` promises coefficients that sum to zero. A shift of the data then only moves the
    intercept of a linear model, so the linear kernel is centred too.
    """
    if callable(kernel):
        return CallableGram(kernel, X, X, workers)
    if isinstance(kernel, str):
        return StoredGram(workers, _symmetric(X, rows, workers))
    prepared = _Prepared(kernel, X, rows, balanced and isinstance(kernel, VectorKernel))
    gram = prepared.against(None, workers)
    _check_range(gram, rows)
    return gram


def _check_range(gram: TiledGram, rows: Indices) -> None:
    name = gram.kernel.name if isinstance(gram, VectorGram) else "combined"
    for part in gram.parts if isinstance(gram, BlendGram) else ():
        _check_range(part, rows)
    is_finite = not isinstance(gram, VectorGram) or gram.sizes[rows].max() < 1e300
    if not (is_finite and gram.magnitude(rows).max() < LARGEST_VALUE):
        raise ValueError(
            f"The {name} kernel overflows float64 on this data. Scale the features"
            + (", or lower degree or gamma." if name == "poly" else ".")
        )


def _symmetric(matrix: Reals, rows: Indices, workers: Workers) -> Reals:
    """The objective sees only the symmetric part of a similarity matrix, so solve for that."""
    roots = np.sqrt(np.abs(matrix[rows, rows], dtype=float))

    def survey(first: int) -> tuple[float, bool]:
        stop = min(first + _SURVEYED_ROWS, len(rows))
        return survey_symmetry(matrix, rows, roots, _ASYMMETRY, first, stop)

    at_once = None if len(rows) > 4 * _SURVEYED_ROWS else 1
    surveys = workers.map(survey, range(0, len(rows), _SURVEYED_ROWS), at_once)
    if max(largest for largest, _ in surveys) > LARGEST_VALUE:
        raise ValueError("The kernel matrix overflows float64 when squared. Scale it down.")
    if all(is_symmetric for _, is_symmetric in surveys):
        return matrix
    symmetric = np.empty_like(matrix)

    def average(first: int) -> None:
        band = slice(first, first + _SURVEYED_ROWS)
        symmetric[band] = matrix[band] / 2 + matrix[:, band].T / 2

    workers.map(average, range(0, len(matrix), _SURVEYED_ROWS), at_once)
    return symmetric


class Basis:
    """The rows that a model is expanded in, ready to be paired with new rows.

    `vectors` holds them; for a precomputed kernel, it holds their columns in the user's matrix.
    """

    def __init__(self, kernel: Kernel, vectors: Any, size: int) -> None:
        self.kernel = kernel
        self.vectors = vectors
        self.sources: Indices = vectors if kernel == "precomputed" else np.arange(size)
        if isinstance(kernel, tuple):
            vectors = densified_if_cheap(vectors) if isinstance(kernel, VectorKernel) else vectors
            self._prepared = _Prepared(kernel, vectors, self.sources)

    def against(self, X: Any, workers: Workers) -> Gram:
        """Return the kernel matrix with X as targets and this basis as sources."""
        if callable(self.kernel):
            return CallableGram(self.kernel, X, self.vectors, workers)
        if isinstance(self.kernel, str):
            return StoredGram(workers, X.T, is_symmetric=False)
        return self._prepared.against(X, workers)
