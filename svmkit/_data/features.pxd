from libc.stdint cimport int32_t

from svmkit._data.rows cimport RowSet
from svmkit._native.table cimport Loops, Rows

cdef enum:
    TOUCHED_BYTES = 4096  # of a dense sample. After a page, the processor reads ahead by itself.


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
    cdef const double* data = rows.data
    cdef const int32_t* indices = rows.indices
    cdef double first = 0, second = 0, third = 0, fourth = 0
    cdef double intercept = x.bias * w[d + (i >= x.split)] if x.n_intercepts else 0
    if rows.dense:
        return intercept + x.loops.dot(
            <const char*>rows.dense + row * d * x.loops.itemsize, rows.centre, w, d
        )
    p = rows.indptr[row]
    stop = rows.indptr[row + 1]
    while p + 3 < stop:  # four sums, which do not wait for each other
        first += data[p] * w[indices[p]]
        second += data[p + 1] * w[indices[p + 1]]
        third += data[p + 2] * w[indices[p + 2]]
        fourth += data[p + 3] * w[indices[p + 3]]
        p += 4
    if p < stop:  # up to three more, without a loop whose end would be mispredicted
        first += data[p] * w[indices[p]]
        second += <double>(p + 1 < stop) * data[stop - 1] * w[indices[stop - 1]]
        third += <double>(p + 2 < stop) * data[(p + stop) >> 1] * w[indices[(p + stop) >> 1]]
    return intercept + ((first + second) + (third + fourth))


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


cdef inline double row_touch(Features x, Py_ssize_t i) noexcept nogil:
    """Return a sum of a few entries, which brings a short sample into the cache."""
    cdef const Rows* rows = x.rows
    cdef Py_ssize_t first, last, line, size, row = x.index[i]
    cdef const char* start
    cdef int total = 0
    if rows.dense:
        size = rows.n_features * x.loops.itemsize
        start = <const char*>rows.dense + row * size
        for line in range((min(size, TOUCHED_BYTES) + 63) >> 6):
            total += start[64 * line]
        return total
    first = rows.indptr[row]
    last = rows.indptr[row + 1] - 1
    if last < first:
        return 0
    return (rows.data[first] + rows.data[(first + last) >> 1] + rows.data[last]) + (
        rows.indices[first] ^ rows.indices[last]
    )
