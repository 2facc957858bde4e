"""Samples as the design matrix of a linear model. Dense and sparse differ only in here."""

from libc.math cimport fabs, sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dsyrk

import numpy as np

from svmkit._native.dispatch cimport loops_for
from svmkit._data.rows cimport RowSet

cdef enum:
    BATCH = 128  # samples in a call of dsyrk: enough to amortise its pass over the output
    LARGEST_BATCH = 1 << 19  # entries, beyond which a batch for dgemm has left the nearer caches
    GEMM_FROM = 3  # outputs, from which dgemm repays copying the samples


cdef class Features:
    """The samples `members` of `source`, followed by 0, 1 or 2 intercept columns of value `bias`.

    With two, the samples from `split` on use the second. Methods work on the samples start to stop.
    Their `weights` have the shape (n_samples,).
    """

    def __init__(
        self, RowSet source, members, double bias, Py_ssize_t n_intercepts, Py_ssize_t split
    ):
        cdef const Py_ssize_t[::1] index = members
        self.source = source
        self.members = members
        self.bias = bias
        self.rows = &source.rows
        self.n_samples = index.shape[0]
        self.index = &index[0] if self.n_samples else NULL
        self.n_intercepts = n_intercepts
        self.split = split if n_intercepts == 2 else self.n_samples
        self.width = source.n_features + n_intercepts
        self.loops = loops_for(not source.rows.dense_is_double)

    @property
    def per_row(self):
        return self.source.per_row

    def take(self, chosen):
        """Return the samples at these ascending indices."""
        split = chosen.searchsorted(self.split)
        return Features(self.source, self.members[chosen], self.bias, self.n_intercepts, split)

    def squared_norms(self):
        """Return each sample's, without its intercept."""
        return self.source.squared_norms[self.members]

    def multiply(
        self, const double[:, ::1] w, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop
    ):
        """out[k, i] = x[i] . w[k], for w (n_outputs, width) and out (n_outputs, n_samples)."""
        cdef Py_ssize_t i, k
        cdef double[:, ::1] batch
        if self.rows.dense and w.shape[0] >= GEMM_FROM and self.width * BATCH <= LARGEST_BATCH:
            batch = np.empty((BATCH, self.width))
            with nogil:
                multiply_by_blas(self, w, out, start, stop, &batch[0, 0])
            return
        with nogil:
            for i in range(start, stop):
                for k in range(w.shape[0]):
                    out[k, i] = row_dot(self, i, &w[k, 0])

    def combine(
        self, const double[:, ::1] coef, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop
    ):
        """out[k] += coef[k, i] * x[i], for coef (n_outputs, n_samples), out (n_outputs, width)."""
        cdef Py_ssize_t i, k
        with nogil:
            for i in range(start, stop):
                for k in range(coef.shape[0]):
                    if coef[k, i]:
                        row_add(self, i, coef[k, i], &out[k, 0])

    def add_squares(
        self, const double[::1] weights, double[::1] out, Py_ssize_t start, Py_ssize_t stop
    ):
        """out += weights[i] * x[i]**2 elementwise, for out (width,)."""
        cdef Py_ssize_t i, p, d = self.rows.n_features
        cdef const Py_ssize_t* bounds
        cdef double[::1] row = np.empty(d if self.rows.dense else 0)
        with nogil:
            for i in range(start, stop):
                if self.n_intercepts:
                    out[d + (i >= self.split)] += weights[i] * self.bias * self.bias
                if self.rows.dense:
                    loops_for(False).gather(self.rows, self.index[i], &row[0], 1)
                    for p in range(d):
                        out[p] += weights[i] * row[p] * row[p]
                    continue
                bounds = self.rows.indptr + self.index[i]
                for p in range(bounds[0], bounds[1]):
                    out[self.rows.indices[p]] += weights[i] * self.rows.data[p] * self.rows.data[p]

    def add_outer(
        self, const double[::1] weights, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop
    ):
        """Add weights[i] * x[i] x[i]' to the upper triangle of `out`, (width, width)."""
        cdef double[:, ::1] batch
        cdef Py_ssize_t i
        if self.source.is_sparse and 5 * self.source.per_row < self.width:
            with nogil:
                for i in range(start, stop):
                    if weights[i]:
                        add_sparse_outer(self, i, weights[i], &out[0, 0])
            return
        batch = np.empty((BATCH, self.width))
        with nogil:
            add_outer_by_blas(self, &weights[0], 1, start, stop, &batch[0, 0], &out[0, 0])
            add_outer_by_blas(self, &weights[0], -1, start, stop, &batch[0, 0], &out[0, 0])


cdef void multiply_by_blas(
    Features x, const double[:, ::1] w, double[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
    double* batch,
) noexcept nogil:
    cdef int count, width = x.width, n_outputs = w.shape[0], stride = out.shape[1]
    cdef double one = 1, zero = 0
    cdef double* row
    cdef Py_ssize_t i, j, d = x.rows.n_features
    while start < stop:
        count = min(BATCH, stop - start)
        for i in range(start, start + count):
            row = batch + (i - start) * width
            loops_for(False).gather(x.rows, x.index[i], row, 1)
            for j in range(x.n_intercepts):
                row[d + j] = x.bias * (j == (i >= x.split))
        dgemm(
            "T", "N", &count, &n_outputs, &width, &one, batch, &width, <double*>&w[0, 0], &width,
            &zero, &out[0, start], &stride,
        )
        start += count


cdef void add_sparse_outer(Features x, Py_ssize_t i, double weight, double* out) noexcept nogil:
    cdef const Rows* rows = x.rows
    cdef Py_ssize_t p, q, stop = rows.indptr[x.index[i] + 1]
    cdef Py_ssize_t intercept = rows.n_features + (i >= x.split)
    cdef double* out_row
    cdef double scale
    for p in range(rows.indptr[x.index[i]], stop):
        out_row = out + rows.indices[p] * x.width
        scale = weight * rows.data[p]
        for q in range(p, stop):
            out_row[rows.indices[q]] += scale * rows.data[q]
        if x.n_intercepts:
            out_row[intercept] += scale * x.bias
    if x.n_intercepts:
        out[intercept * x.width + intercept] += weight * x.bias * x.bias


cdef void add_outer_by_blas(
    Features x, const double* weights, double sign, Py_ssize_t start, Py_ssize_t stop,
    double* batch, double* out,
) noexcept nogil:
    """Add the samples whose weight has this sign."""
    cdef int count = 0, width = x.width
    cdef double one = 1
    cdef Py_ssize_t i
    for i in range(start, stop):
        if sign * weights[i] > 0:
            memset(batch + count * width, 0, width * sizeof(double))
            row_add(x, i, sqrt(fabs(weights[i])), batch + count * width)
            count += 1
        if count == BATCH or (count and i == stop - 1):
            dsyrk("L", "N", &width, &count, &sign, batch, &width, &one, out, &width)
            count = 0
