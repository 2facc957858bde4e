from svmkit._data.rows cimport RowSet
from svmkit._native.table cimport Loops, Rows


cdef class Features:
    cdef readonly RowSet source
    cdef readonly object members
    cdef readonly double bias
    cdef readonly Py_ssize_t n_samples, n_intercepts, split, width
    cdef const Rows* rows
    cdef const Py_ssize_t* index
    cdef const Loops* loops


cdef inline double row_dot(Features x, Py_ssize_t i, const double* w) noexcept nogil:
    cdef const Rows* rows = x.rows
    cdef Py_ssize_t p, stop, row = x.index[i], d = rows.n_features
    cdef double even = 0, odd = 0
    if x.n_intercepts:
        even = x.bias * w[d + (i >= x.split)]
    if rows.dense:
        return even + x.loops.dot(
            <const char*>rows.dense + row * d * x.loops.itemsize, rows.centre, w, d
        )
    p = rows.indptr[row]
    stop = rows.indptr[row + 1]
    while p + 1 < stop:  # two sums, which do not wait for each other
        even += rows.data[p] * w[rows.indices[p]]
        odd += rows.data[p + 1] * w[rows.indices[p + 1]]
        p += 2
    if p < stop:
        even += rows.data[p] * w[rows.indices[p]]
    return even + odd


cdef inline void row_add(Features x, Py_ssize_t i, double scale, double* w) noexcept nogil:
    cdef const Rows* rows = x.rows
    cdef Py_ssize_t p, row = x.index[i], d = rows.n_features
    if x.n_intercepts:
        w[d + (i >= x.split)] += scale * x.bias
    if rows.dense:
        x.loops.axpy(<const char*>rows.dense + row * d * x.loops.itemsize, rows.centre, scale, w, d)
        return
    for p in range(rows.indptr[row], rows.indptr[row + 1]):
        w[rows.indices[p]] += scale * rows.data[p]
