"""Binary models over one set of vectors: margins = coef @ K(vectors, X) + intercept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.collection import count
from svmkit._data.layout import MANY_FEATURES, only_columns
from svmkit._gram.base import Gram
from svmkit._model import packed, pairwise
from svmkit._sampling import scattered
from svmkit._typing import Collection, Floats, Indices, Matrix
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis
from svmkit.kernels._supplied import Precomputed


class Support(NamedTuple):
    """Where a model's vectors lie in the training data."""

    indices: Indices
    counts: Indices  # by class, in a classifier
    training_shape: tuple[int, ...]

    @property
    def bounds(self) -> Indices:
        return np.concatenate([[0], np.cumsum(self.counts, dtype=np.intp)])


@dataclass(frozen=True)
class KernelExpansion:
    """Without `class_bounds`, each row of `coef` is a model. With them, see `packed.py`."""

    basis: Basis
    coef: Floats  # of shape (n_models, n_vectors), or packed
    intercept: Floats  # of shape (n_models,)
    class_bounds: Indices | None = None
    support: Support | None = None
    #: For the linear kernel, coef @ vectors, to more digits than that product may have.
    weights: Matrix = None

    @property
    def kernel(self) -> Kernel:
        return self.basis.kernel

    @property
    def vectors(self) -> Collection:
        return self.basis.vectors

    @property
    def size(self) -> int:
        return self.coef.shape[1]

    @property
    def bounds(self) -> Indices:
        """The segments of vectors whose sums are kept apart until `per_model` joins them."""
        return np.array([0, self.size]) if self.class_bounds is None else self.class_bounds

    def is_consistent(self, n_features: int) -> bool:
        """Whether the sizes of the arrays agree, with each other and with samples of this width."""
        vectors = self.vectors
        bounds = self.class_bounds
        if self.intercept.ndim != 1 or not getattr(vectors, "ndim", 1):
            return False
        n_rows = len(self.intercept) if bounds is None else len(bounds) - 2
        if (not n_rows and bounds is None) or self.coef.shape != (n_rows, count(vectors)):
            return False
        if bounds is not None and not (
            bounds[-1] == count(vectors)
            and (np.diff(bounds) >= 0).all()
            and len(self.intercept) == packed.n_pairs(n_rows + 1)
        ):
            return False
        if isinstance(self.kernel, Precomputed):
            return vectors.ndim == 1 and bool(((vectors >= 0) & (vectors < n_features)).all())
        return self.kernel._reads_objects or vectors.shape[1:] == (n_features,)

    def margins(self, gram: Gram, samples: Indices, vectors: Indices, float32: bool) -> Floats:
        """Return each model's margin for the targets `samples`, with `vectors` as the sources."""
        margins = self.per_model(gram.products(samples, vectors, self.bounds, self.coef, float32))
        margins += self.intercept[:, None]
        return margins

    def per_model(self, sums: Floats) -> Floats:
        """Turn sums by segment and row of `coef` into sums by model."""
        if self.class_bounds is None:
            return sums[0]
        flat = np.ascontiguousarray(sums.reshape(*sums.shape[:2], -1))
        return pairwise.join(flat, *packed.lookup(len(sums))).reshape(-1, *sums.shape[2:])

    def model_totals(self, values: Floats) -> Floats:
        """Sum `values`, shaped as `coef`, over each model's vectors."""
        running = np.zeros((len(values), self.size + 1))
        np.cumsum(values, axis=1, out=running[:, 1:])
        return self.per_model(np.diff(running[:, self.bounds]).T)

    def linear_weights(self, centre: Floats | None) -> Matrix:
        """Return each model's coef @ vectors. Coefficients that sum to 0 allow a `centre`."""
        if not sparse.issparse(self.vectors):
            # The centre is taken off in a copy only where it is large enough to cost digits.
            vectors = self.vectors
            if centre is not None and self.size:
                spreads = np.sum((vectors[scattered(self.size, 3)] - centre) ** 2, axis=1)
                vectors = vectors - centre if centre @ centre > 1e4 * spreads.min() else vectors
            if self.class_bounds is None:
                return self.coef @ vectors
            return self._unpacked() @ vectors
        if self.vectors.shape[1] <= MANY_FEATURES:
            return sparse.csr_array(self._unpacked() @ self.vectors)
        # A sparse product takes memory for every column, and hashed features have billions.
        used = np.unique(self.vectors.indices)
        weights = sparse.csr_array(self._unpacked() @ only_columns(self.vectors, used))
        weights.sort_indices()
        parts = weights.data, used[weights.indices], weights.indptr
        return sparse.csr_array(parts, shape=(weights.shape[0], self.vectors.shape[1]))

    def _unpacked(self) -> Matrix:
        """The coefficients as a sparse matrix with one row per model."""
        row, vector = np.nonzero(self.coef)
        model = row
        if self.class_bounds is not None:
            model = packed.owners(np.diff(self.class_bounds))[row, vector]
        shape = len(self.intercept), self.size
        return sparse.csr_array((self.coef[row, vector], (model, vector)), shape=shape)
