"""How samples are held: dense or sparse, and about which centre."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmkit._data.rows import RowSet, compress
from svmkit._sampling import scattered
from svmkit._threads import in_parts
from svmkit._typing import Floats, Indices, Matrix

# Entries, up to which a dense copy of any sparse matrix takes only a megabyte.
_SMALL_ENTRIES = 1 << 17
# Samples from which the layout is chosen. A rough median will do, and an odd count has a middle.
_SUBSAMPLE_SIZE = 63
# Dense data that is mostly one value per column (one-hot codes, counts) multiplies faster sparse:
# below this share of other values, and from enough samples and features to repay the conversion.
_SPARSE_BELOW = 0.3
_SPARSE_FROM_SAMPLES = 1000
_SPARSE_FROM_FEATURES = 24
# Features, past which a table with an entry for each no longer stays in cache.
MANY_FEATURES = 1 << 18


def densified_if_cheap(X: Matrix) -> Matrix:
    """Return sparse X as an array if it is tiny, or if that takes no more memory."""
    if sparse.issparse(X) and X.shape[0] * X.shape[1] <= max(_SMALL_ENTRIES, 1.5 * X.nnz):
        return X.toarray()
    return X


@dataclass
class RowSums:
    """Each row's sum, and its sum of squares about `level`: the passes that `variance` makes."""

    sums: Floats | None = None
    squares: Floats | None = None
    level: float = 0.0


def variance(X: Matrix, samples: Indices, sample_weight: Floats, rows: RowSums) -> float:
    """Return the variance of all entries of X[samples]. `sample_weight` is (len(samples),).

    `rows` is filled in, and spares further calls on other samples of X.
    """
    share = sample_weight / (sample_weight.sum() * X.shape[1])
    if sparse.issparse(X):
        if rows.sums is None or rows.squares is None:
            rows.sums = np.ravel(X.astype(np.float64, copy=False).sum(axis=1))
            squared = np.square(X.data, dtype=float), X.indices, X.indptr
            rows.squares = sparse.csr_array(squared, X.shape).sum(axis=1)
        return float(share @ rows.squares[samples] - (share @ rows.sums[samples]) ** 2)
    if rows.sums is None:
        sums = in_parts(lambda part: np.einsum("ij->i", X[part], dtype=float), len(X), X[0].nbytes)
        rows.sums = np.concatenate(sums)
    mean = share @ rows.sums[samples]
    shift = (mean - rows.level) ** 2
    # About a level that is far from the mean, the squares would cancel.
    if rows.squares is None or not 2 * shift < share @ rows.squares[samples] < np.inf:
        rows.squares = RowSet.dense(X, np.full(X.shape[1], mean)).squared_norms
        rows.level = mean
        shift = 0
    spread = float(share @ rows.squares[samples] - shift)
    # The mean of equal entries can be off by rounding, which is no variance.
    first = float(X[samples[0], 0])
    if spread**0.5 <= 1e-12 * abs(first) and X[samples].min() == X[samples].max():
        return 0.0
    return spread


class Layout:
    """Chosen from X[samples], and then applied to them and to any that they are paired with.

    With `centred`, samples are measured from a column-wise median. That leaves distances as they
    are, keeps a large offset from swamping them, and is zero in a sparse column.
    """

    def __init__(self, X: Matrix, samples: Indices, centred: bool, power: int = 2) -> None:
        self._power = power  # of the norm that the kernel uses
        self.n_features = X.shape[1]
        self._given_features = X.shape[1]
        self.centre: Floats | None = None
        self.columns: Indices | None = None
        subsample = sample_rows(X, samples)
        count = subsample.shape[0]
        self.from_sparse = sparse.issparse(X)
        if self.from_sparse:
            self.is_sparse = True
            self.per_row = X.nnz / X.shape[0]
            if self.n_features > MANY_FEATURES:
                self.columns = np.unique(X.indices)
                self.n_features = len(self.columns) + 1
                subsample = self._renumbered(subsample)
            if centred:
                frequent = np.flatnonzero(np.bincount(subsample.indices) > 0.9 * count)
                if len(frequent):
                    self._centre_where_it_pays(frequent, subsample[:, frequent].toarray())
            return
        self.centre = column_medians(subsample) if centred else np.zeros(self.n_features)
        self.is_sparse = False
        self.per_row = self.n_features
        if len(samples) >= _SPARSE_FROM_SAMPLES and self.n_features >= _SPARSE_FROM_FEATURES:
            per_row = np.count_nonzero(subsample != self.centre) / count
            if per_row < _SPARSE_BELOW * self.n_features:
                self.is_sparse = True
                self.per_row = per_row

    def _centre_where_it_pays(self, columns: Indices, subsample: Floats) -> None:
        """That is where it empties most of a sparse column, or removes an offset."""
        medians = column_medians(subsample)
        pays = np.abs(medians) > 8 * column_medians(np.abs(subsample - medians))
        if pays.any():
            self.centre = np.zeros(self.n_features)
            self.centre[columns[pays]] = medians[pays]

    def widened(self, weights: Matrix) -> Matrix:
        """Return weights, (n, n_features), with a column for each of the caller's features."""
        if self.columns is None:
            return weights
        weights = sparse.csr_array(weights)[:, :-1]
        parts = weights.data, self.columns[weights.indices], weights.indptr
        return sparse.csr_array(parts, (weights.shape[0], self._given_features))

    def narrowed(self, X: Matrix) -> Matrix:
        """Return samples that have no other features than this layout's in its columns."""
        return X if self.columns is None else self._renumbered(X)

    def hold(self, X: Matrix) -> RowSet:
        """Return X, of shape (n_samples, the caller's features), in this layout."""
        if self.from_sparse or (self.is_sparse and sparse.issparse(X)):
            return self._hold_sparse(X if sparse.issparse(X) else sparse.csr_array(X))
        matrix = np.ascontiguousarray(X.toarray() if sparse.issparse(X) else X)
        assert self.centre is not None
        dense = RowSet.dense(matrix, self.centre)
        return compress(dense) if self.is_sparse else dense

    def _hold_sparse(self, X: Matrix) -> RowSet:
        if self.columns is not None:
            X = self._renumbered(X)
        if self.centre is not None and self.centre.any():
            ones = sparse.csr_array(np.ones((X.shape[0], 1)))
            X = X - ones @ sparse.csr_array(self.centre[None])
            X.sort_indices()
        return sparse_rows(X)

    def _renumbered(self, X: Matrix) -> Matrix:
        """Keep the known columns. The others count only through their norm, in one last column."""
        assert self.columns is not None
        others = np.append(self.columns, [-1])[self.columns.searchsorted(X.indices)] != X.indices
        owner = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
        sizes = np.abs(X.data[others].astype(float)) ** self._power
        rest = np.bincount(owner[others], sizes, X.shape[0]) ** (1 / self._power)
        parts = only_columns(X, self.columns), sparse.csr_array(rest[:, None])
        return sparse.hstack(parts, format="csr")


def only_columns(X: Matrix, columns: Indices) -> Matrix:
    """Return X[:, columns] for CSR and ascending columns, in memory that ignores X's width."""
    index = columns.searchsorted(X.indices)
    is_kept = np.append(columns, [-1])[index] == X.indices
    indptr = np.append(0, is_kept.cumsum())[X.indptr]
    return sparse.csr_array((X.data[is_kept], index[is_kept], indptr), (X.shape[0], len(columns)))


def sample_rows(X: Matrix, samples: Indices) -> Matrix:
    count = min(_SUBSAMPLE_SIZE, max(3, len(samples) // 16))
    return X[samples[scattered(len(samples), count)]]


def column_medians(subsample: Matrix) -> Floats:
    """Return (n_features,) of the values themselves, so that subtracting leaves exact zeros."""
    if len(subsample) == 3:  # sorting thousands of short columns would be most of a small fit
        a, b, c = subsample.astype(np.float64)
        return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    return np.sort(subsample, axis=0)[len(subsample) // 2].astype(np.float64)


def check_width(n_features: int) -> None:
    """Raise unless the compiled loops' 32-bit indices reach every feature."""
    if n_features >= 2**31:
        raise ValueError(
            f"X has {n_features:,} features, and a linear model takes at most {2**31 - 1:,}. Drop "
            "the empty columns, or hash into fewer."
        )


def sparse_rows(X: Matrix) -> RowSet:
    check_width(X.shape[1])
    return RowSet.sparse(
        np.ascontiguousarray(X.data, np.float64),
        np.ascontiguousarray(X.indices, np.int32),
        np.ascontiguousarray(X.indptr, np.intp),
        X.shape[1],
    )
