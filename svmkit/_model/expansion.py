"""Binary models over one set of vectors: margins = coef @ K(vectors, X) + intercept."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.collection import count, dense
from svmkit._data.layout import MANY_FEATURES, only_columns
from svmkit._gram.base import Gram
from svmkit._model import packed, pairwise, products
from svmkit._plan.prediction import keeps_weights
from svmkit._sampling import scattered
from svmkit._typing import Collection, Floats, Indices, Matrix, Reals
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis
from svmkit.kernels._supplied import Precomputed

# The squared length of a centre over the vectors' squared distance from it, from which sums about
# the origin lose four digits.
_FAR_CENTRE = 1e4


def per_pair(sums: Floats) -> Floats:
    """Turn sums by class and row of packed coefficients into sums by pair of classes."""
    flat = np.ascontiguousarray(sums.reshape(*sums.shape[:2], -1))
    return pairwise.join(flat, *packed.lookup(len(sums))).reshape(-1, *sums.shape[2:])


class Support(NamedTuple):
    """Where a model's vectors lie in the training data."""

    indices: Indices
    counts: Indices  # by class, in a classifier
    training_shape: tuple[int, ...]

    @property
    def bounds(self) -> Indices:
        bounds = np.zeros(self.counts.size + 1, np.intp)
        np.add.accumulate(self.counts, dtype=np.intp, out=bounds[1:])
        return bounds


@dataclass(frozen=True)
class KernelExpansion:
    """Without `class_bounds`, each row of `coef` is a model. With them, see `packed.py`."""

    basis: Basis
    coef: Floats  # of shape (n_models, n_vectors), or packed
    intercept: Floats  # of shape (n_models,)
    class_bounds: Indices | None = None
    support: Support | None = None
    #: For the linear kernel, coef @ vectors, to more digits than that product may have. None if
    #: the vectors are as exact, and smaller or quicker.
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
        n_vectors = count(vectors)
        if (not n_rows and bounds is None) or self.coef.shape != (n_rows, n_vectors):
            return False
        if bounds is not None and not (
            bounds[-1] == n_vectors
            and not np.count_nonzero(bounds[1:] < bounds[:-1])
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
        return sums[0] if self.class_bounds is None else per_pair(sums)

    def weighted_sums(self, coef: Floats, values: Reals) -> Floats:
        """Return each model's row of coef @ values.T, for a few rows of `values`."""
        both = np.ascontiguousarray(coef), np.ascontiguousarray(values, np.float64)
        if self.class_bounds is None:
            return products.plain(*both)
        return products.packed(*both, self.class_bounds)

    def has_few_weights(self) -> bool:
        """Whether `linear_weights` are worth keeping beside the vectors."""
        vectors = self.vectors
        n_weights = len(self.intercept) * vectors.shape[1]
        if is_sparse := sparse.issparse(vectors):
            uses = np.count_nonzero(self.coef, axis=0)
            n_weights = min(n_weights, int(uses @ np.diff(vectors.indptr)))
        return keeps_weights(n_weights, self.coef.size + vectors.size, is_sparse)

    def is_far_out(self, centre: Floats | None) -> bool:
        """Whether the centre of the vectors is large enough to cost digits."""
        if centre is None or not self.size:
            return False
        spreads = np.square(dense(self.vectors[scattered(self.size, 3)]) - centre).sum(axis=1)
        return bool(centre @ centre > _FAR_CENTRE * spreads.min())

    def linear_weights(self, centre: Floats | None) -> Matrix:
        """Return each model's coef @ vectors. Coefficients that sum to 0 allow a `centre`."""
        if not sparse.issparse(self.vectors):
            vectors = self.vectors - centre if self.is_far_out(centre) else self.vectors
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
            counts = np.diff(self.class_bounds)
            own = np.repeat(np.arange(len(counts)), counts)[vector]
            model = packed.pair_index(own, packed.opponent(row, own), len(counts))
        shape = len(self.intercept), self.size
        return sparse.csr_array((self.coef[row, vector], (model, vector)), shape=shape)
