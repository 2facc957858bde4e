"""A fitted kernel machine: margins = coef @ K(vectors, X) + intercept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmkit._data.collection import count
from svmkit._data.layout import MANY_FEATURES, only_columns
from svmkit._gram.base import Gram
from svmkit._gram.specs import Kernel, reads_objects
from svmkit._model import pairwise
from svmkit._model.schemes import pair_index
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices, Matrix


@dataclass(frozen=True)
class Expansion:
    """Machines over one set of basis vectors.

    Without `class_bounds`, each line of `coef` is a machine. With them the machines are class
    pairs, packed as in LIBSVM so that `coef` grows with k and not with its square: the vectors are
    sorted by class, and a vector of class c has its coefficient against class o in line
    o - (o > c).
    """

    kernel: Kernel
    vectors: Any
    coef: Floats
    intercept: Floats
    class_bounds: Indices | None = None

    @property
    def size(self) -> int:
        return self.coef.shape[1]

    @property
    def bounds(self) -> Indices:
        """The segments of vectors whose sums are kept apart until `per_machine` joins them."""
        return np.array([0, self.size]) if self.class_bounds is None else self.class_bounds

    def is_consistent(self, n_features: int) -> bool:
        """Whether the sizes of the arrays agree, with each other and with rows of this width."""
        vectors = self.vectors
        bounds = self.class_bounds
        if self.intercept.ndim != 1 or not getattr(vectors, "ndim", 1):
            return False
        lines = len(self.intercept) if bounds is None else len(bounds) - 2
        if (not lines and bounds is None) or self.coef.shape != (lines, count(vectors)):
            return False
        if bounds is not None and not (
            bounds[-1] == count(vectors)
            and (np.diff(bounds) >= 0).all()
            and 2 * len(self.intercept) == lines * (lines + 1)
        ):
            return False
        if self.kernel == "precomputed":
            return vectors.ndim == 1 and bool(((vectors >= 0) & (vectors < n_features)).all())
        return reads_objects(self.kernel) or vectors.shape[1:] == (n_features,)

    def margins(self, gram: Gram, rows: Indices, vectors: Indices, float32: bool) -> Floats:
        """Return each machine's margin for the targets `rows`, with `vectors` as the sources."""
        margins = self.per_machine(gram.products(rows, vectors, self.bounds, self.coef, float32))
        margins += self.intercept[:, None]
        return margins

    def per_machine(self, sums: Floats) -> Floats:
        """Turn sums by segment and line of `coef` into sums by machine."""
        if self.class_bounds is None:
            return sums[0]
        lines = np.ascontiguousarray(sums.reshape(*sums.shape[:2], -1))
        return pairwise.join(lines).reshape(-1, *sums.shape[2:])

    def machine_totals(self, values: Floats) -> Floats:
        """Sum `values`, shaped as `coef`, over each machine's vectors."""
        running = np.zeros((len(values), self.size + 1))
        np.cumsum(values, axis=1, out=running[:, 1:])
        return self.per_machine(np.diff(running[:, self.bounds]).T)

    def linear_weights(self, centre: Floats | None) -> Matrix:
        """Return each machine's coef @ vectors. Coefficients that sum to 0 allow a `centre`."""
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
        """The coefficients as a sparse matrix with one line per machine."""
        line, vector = np.nonzero(self.coef)
        machine = line
        if self.class_bounds is not None:
            k = len(self.class_bounds) - 1
            own = self.class_bounds.searchsorted(vector, side="right") - 1
            other = line + (line >= own)
            machine = pair_index(np.minimum(own, other), np.maximum(own, other), k)
        shape = len(self.intercept), self.size
        return sparse.csr_array((self.coef[line, vector], (machine, vector)), shape=shape)
