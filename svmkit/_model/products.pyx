"""The products that margins are made of, without the copies that NumPy and SciPy would make.

Those with weights have a row for each sample, and a column for each model.
"""

from libc.stdint cimport int32_t, int64_t
from scipy.linalg.cython_blas cimport dgemm, dgemv

import numpy as np

from svmkit._native.dispatch cimport loops_for
from svmkit._native.table cimport Loops

ctypedef fused index:
    int32_t
    int64_t

cdef enum:
    BLOCK = 8  # models whose sums stay in registers
    ROWS = 4  # of coefficients at a time, which share the overhead of a small class
    VECTORS_FROM = 24  # models, from which the widest registers repay a call for each feature


def dense(
    const double[:, :] X, const double[:, :] weights, const double[::1] intercept,
    double[:, :] out, Py_ssize_t step,
):
    """out = X @ weights + intercept, `step` samples at a time.

    `out` has contiguous rows, and the other matrices contiguous rows or contiguous columns.
    """
    cdef int k = weights.shape[1], d = weights.shape[0], count, leading = out.strides[0] // 8
    cdef Operand w = operand(weights), x = operand(X)
    cdef double one = 1
    cdef double* row
    cdef Py_ssize_t first = 0, i, model
    with nogil:
        while first < X.shape[0] and k:
            count = min(step, X.shape[0] - first)
            for i in range(first, first + count):
                row = &out[i, 0]
                for model in range(k):
                    row[model] = intercept[model]
            x.values = <double*>&X[first, 0]
            if k == 1 and leading == 1:
                gemv(x, x.by_row, count, d, w.values, weights.strides[0] // 8, &out[first, 0])
            elif count == 1:
                gemv(w, not w.by_row, k, d, x.values, X.strides[1] // 8, &out[first, 0])
            else:
                dgemm(w.form, x.form, &k, &count, &d, &one, w.values, &w.leading, x.values,
                      &x.leading, &one, &out[first, 0], &leading)
            first += count


ctypedef struct Operand:
    # BLAS reads a matrix by columns, so it sees the transpose of one that is stored by rows.
    double* values
    bint by_row
    char* form
    int leading


cdef Operand operand(const double[:, :] matrix) noexcept:
    cdef Operand own
    own.values = <double*>&matrix[0, 0]
    own.by_row = matrix.strides[1] == 8 and matrix.strides[0] >= 8 * matrix.shape[1]
    if own.by_row:
        own.form = "N"
        own.leading = matrix.strides[0] // 8
    else:
        own.form = "T"
        own.leading = max(matrix.strides[1] // 8, matrix.shape[0])
    return own


cdef void gemv(
    Operand a, bint is_transposed, int n, int d, double* vector, int stride, double* out
) noexcept nogil:
    """Add the product of an (n, d) matrix and a vector to `out`."""
    cdef int unit = 1
    cdef double one = 1
    stride = max(stride, 1)  # NumPy gives any stride to an axis of length 1
    if is_transposed:
        dgemv("T", &d, &n, &one, a.values, &a.leading, vector, &stride, &one, out, &unit)
    else:
        dgemv("N", &n, &d, &one, a.values, &a.leading, vector, &stride, &one, out, &unit)


def sparse(
    const index[::1] indptr, const index[::1] indices, const double[::1] data,
    const double[:, :] weights, const double[::1] intercept,
):
    """Return X @ weights + intercept, for CSR samples whose first entry is at `indptr[0]`."""
    cdef Py_ssize_t i, p, start, stop, model, lane, k = weights.shape[1]
    margins = np.zeros((indptr.shape[0] - 1, k))
    cdef double[:, ::1] out = margins
    cdef const Loops* loops = loops_for(False)
    cdef bint by_row = weights.strides[1] == 8
    cdef const double* own
    cdef double[BLOCK] sums
    cdef double total
    with nogil:
        for i in range(out.shape[0]):
            start = indptr[i] - indptr[0]
            stop = indptr[i + 1] - indptr[0]
            model = 0
            if by_row and k >= VECTORS_FROM:
                for p in range(start, stop):
                    loops.add_scaled(&out[i, 0], &weights[indices[p], 0], data[p], k)
                loops.add_scaled(&out[i, 0], &intercept[0], 1, k)
                continue
            while by_row and model + BLOCK <= k:
                for lane in range(BLOCK):
                    sums[lane] = 0
                for p in range(start, stop):
                    own = &weights[indices[p], model]
                    for lane in range(BLOCK):
                        sums[lane] += data[p] * own[lane]
                for lane in range(BLOCK):
                    out[i, model + lane] = sums[lane] + intercept[model + lane]
                model += BLOCK
            while model < k:
                total = 0
                for p in range(start, stop):
                    total += data[p] * weights[indices[p], model]
                out[i, model] = total + intercept[model]
                model += 1
    return margins


def both_sparse(
    const index[::1] indptr, const index[::1] indices, const double[::1] data,
    const Py_ssize_t[::1] starts, const int32_t[::1] models, const double[::1] weights,
    const double[::1] intercept,
):
    """As `sparse`. Feature f has the `weights` from `starts[f]` on, in these `models`."""
    cdef Py_ssize_t i, p, q
    margins = np.zeros((indptr.shape[0] - 1, intercept.shape[0]))
    cdef double[:, ::1] out = margins
    cdef double* sums
    cdef double value
    with nogil:
        for i in range(out.shape[0] if out.shape[1] else 0):
            sums = &out[i, 0]
            for p in range(indptr[i] - indptr[0], indptr[i + 1] - indptr[0]):
                value = data[p]
                for q in range(starts[indices[p]], starts[indices[p] + 1]):
                    sums[models[q]] += value * weights[q]
            for q in range(out.shape[1]):
                sums[q] += intercept[q]
    return margins


def plain(const double[:, ::1] coef, const double[:, ::1] values):
    """Return coef @ values.T, for a few rows of `values`."""
    sums = np.zeros((coef.shape[0], values.shape[0]))
    cdef double[:, ::1] out = sums
    cdef Py_ssize_t row, i
    with nogil:
        for row in range(coef.shape[0] if coef.shape[1] else 0):
            for i in range(values.shape[0]):
                out[row, i] = dot(&coef[row, 0], &values[i, 0], coef.shape[1])
    return sums


def packed(const double[:, ::1] coef, const double[:, ::1] values, const Py_ssize_t[::1] bounds):
    """The same with a row for each pair of classes, for `coef` as `packed.py` describes it.

    That is read once and in order, because with many classes it is larger than any cache.
    """
    cdef Py_ssize_t k = bounds.shape[0] - 1, width = coef.shape[1], n = values.shape[0]
    sums = np.zeros((k * (k - 1) // 2, n))
    cdef double[:, ::1] out = sums
    cdef Py_ssize_t row = 0, rows, own, i, j, lane, start
    cdef double[ROWS] totals
    cdef const double* own_coef
    cdef const double* own_values
    with nogil:
        while row < k - 1 and width:
            rows = ROWS if row + ROWS < k else 1
            own_coef = &coef[row, 0]
            for own in range(k):
                start = bounds[own]
                for i in range(n):
                    own_values = &values[i, 0]
                    if rows == 1:
                        out[pair_of(own, row, k), i] += dot(
                            own_coef + start, own_values + start, bounds[own + 1] - start
                        )
                        continue
                    for lane in range(ROWS):
                        totals[lane] = 0
                    for j in range(start, bounds[own + 1]):
                        for lane in range(ROWS):
                            totals[lane] += own_coef[lane * width + j] * own_values[j]
                    for lane in range(ROWS):
                        out[pair_of(own, row + lane, k), i] += totals[lane]
            row += rows
    return sums


cdef inline Py_ssize_t pair_of(Py_ssize_t own, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
    """As `packed.pair_index` of a class and its `packed.opponent` in this row."""
    if own <= row:
        return (own * (2 * k - own - 3) >> 1) + row
    return (row * (2 * k - row - 3) >> 1) + own - 1


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]  # independent sums do not wait for each other
    cdef double rest = 0
    cdef Py_ssize_t lane
    while n >= 4:
        for lane in range(4):
            sums[lane] += a[lane] * b[lane]
        a += 4
        b += 4
        n -= 4
    for lane in range(n):
        rest += a[lane] * b[lane]
    return (sums[0] + sums[2]) + (sums[1] + sums[3]) + rest
