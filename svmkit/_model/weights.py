"""A linear model's weights, in the layouts from which samples are multiplied."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.layout import MANY_FEATURES, only_columns
from svmkit._model import products
from svmkit._plan.prediction import DENSE_FROM_SHARE, gemm_parts, gemm_samples
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix


class DenseWeights:
    """Multiplies by weights of shape (n_models, n_features), in either order in memory."""

    def __init__(self, weights: Floats) -> None:
        self.by_feature = (weights if weights.flags.forc else weights.copy()).T

    def prepare(self, X: Matrix) -> None:
        """Choose the layout for these samples, before the threads ask for it."""
        # Sparse samples read a feature's weights together, which repays a copy if they read most.
        if sparse.issparse(X) and X.nnz > X.shape[1]:
            self.by_feature = np.ascontiguousarray(self.by_feature)

    def margins(self, X: Matrix, samples: slice, intercept: Floats, workers: Workers) -> Floats:
        """Return X[samples] @ weights.T + intercept."""
        if sparse.issparse(X):
            return products.sparse(*_entries(X, samples), self.by_feature, intercept)
        chunk = X[samples]
        if chunk.dtype != np.float64 or not X.flags.forc:
            chunk = chunk.astype(np.float64)
        out = np.empty((len(chunk), len(intercept)))

        def multiply(part: tuple[slice, slice]) -> None:
            rows, models = part
            weights = self.by_feature[:, models]
            step = gemm_samples(weights.size)
            products.dense(chunk[rows], weights, intercept[models], out[rows, models], step)

        n_chunks = round(len(X) / len(chunk))
        workers.map(multiply, gemm_parts(len(chunk), X.shape[1], len(intercept), n_chunks))
        return out


class _ByFeature(NamedTuple):
    """Sparse weights as `products.both_sparse` takes them."""

    starts: Indices
    models: np.ndarray
    weights: Floats


class SparseWeights:
    """The same for checked CSR weights. They are laid out on first use, and must not change."""

    def __init__(self, weights: Matrix) -> None:
        self.matrix = weights
        self.shape = weights.shape

    @cached_property
    def _columns(self) -> Indices | None:
        """The features in use, if a table of all would be too large."""
        return np.unique(self.matrix.indices) if self.shape[1] > MANY_FEATURES else None

    @cached_property
    def _by_feature(self) -> _ByFeature:
        columns = self._columns
        used = (self.matrix if columns is None else only_columns(self.matrix, columns)).tocsc()
        return _ByFeature(
            used.indptr.astype(np.intp),
            used.indices.astype(np.int32, copy=False),
            used.data.astype(np.float64, copy=False),
        )

    def prepare(self, X: Matrix) -> None:
        if sparse.issparse(X):
            self._by_feature  # noqa: B018

    def margins(self, X: Matrix, samples: slice, intercept: Floats, workers: Workers) -> Floats:
        if not sparse.issparse(X):
            with np.errstate(over="ignore", invalid="ignore"):
                return X[samples] @ self.matrix.T + intercept
        if self._columns is not None:
            X = only_columns(X if samples == slice(None) else X[samples], self._columns)
            samples = slice(None)
        return products.both_sparse(*_entries(X, samples), *self._by_feature, intercept)


def laid_out(weights: Matrix) -> Floats | SparseWeights:
    """Return an array or checked CSR in a form that is worth keeping for further predictions."""
    if not sparse.issparse(weights):
        return weights
    if weights.nnz < DENSE_FROM_SHARE * weights.shape[0] * weights.shape[1]:
        return SparseWeights(weights)
    return weights.astype(np.float64, copy=False).toarray("F")


def _entries(X: Matrix, samples: slice) -> tuple[np.ndarray, np.ndarray, Floats]:
    """Return the three arrays of X[samples], as views where SciPy would copy."""
    first, stop, _ = samples.indices(X.shape[0])
    indptr = X.indptr[first : stop + 1]
    entries = slice(indptr[0], indptr[-1])
    return indptr, X.indices[entries], np.ascontiguousarray(X.data[entries], np.float64)
