"""Dense or sparse feature rows, as the compiled loops read them."""

from libc.math cimport fabs
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from functools import partial

import numpy as np
from scipy import sparse

from svmkit._native.dispatch cimport loops_for
from svmkit._native.table cimport Difference, Loops, Rows

from svmkit._threads import in_parts

cdef const Loops* DOUBLE_LOOPS = loops_for(False)


cdef class RowSet:
    """A view of rows, with their squared norms. Build one with `dense` or `sparse`."""

    @staticmethod
    def dense(matrix, const double[::1] centre):
        """View a C-ordered float32 or float64 matrix, less `centre`."""
        cdef RowSet self = RowSet()
        cdef const double[:, ::1] doubles
        cdef const float[:, ::1] floats
        self.rows.dense_is_double = matrix.dtype == np.float64
        if self.rows.dense_is_double:
            doubles = matrix
            self.rows.dense = &doubles[0, 0]
        else:
            floats = matrix
            self.rows.dense = &floats[0, 0]
        self.rows.n_features = self.longest_row = matrix.shape[1]
        self.rows.centre = &centre[0]
        self.arrays = matrix, centre
        measure(self, matrix.shape[0])
        return self

    @staticmethod
    def sparse(
        const double[::1] data, const int32_t[::1] indices, const Py_ssize_t[::1] indptr,
        Py_ssize_t n_features,
    ):
        """View a CSR matrix with sorted indices and no duplicates."""
        cdef RowSet self = RowSet()
        self.rows.n_features = n_features
        self.rows.indptr = &indptr[0]
        if data.shape[0]:
            self.rows.data = &data[0]
            self.rows.indices = &indices[0]
        self.longest_row = np.diff(indptr).max(initial=0)
        self.arrays = data, indices, indptr
        measure(self, indptr.shape[0] - 1)
        return self

    @property
    def centre(self):
        return np.zeros(self.n_features) if self.is_sparse else np.asarray(self.arrays[1])

    def stored(self, part):
        """Return a slice of the rows as an array, from which `centre` is yet to be taken."""
        if not self.is_sparse:
            return self.arrays[0][part]
        data, indices, indptr = map(np.asarray, self.arrays)
        indptr = indptr[part.start : part.stop + 1]
        used = slice(indptr[0], indptr[len(indptr) - 1])
        shape = len(indptr) - 1, self.n_features
        return sparse.csr_array((data[used], indices[used], indptr - indptr[0]), shape).toarray()

    def absolute_norms(self):
        """Return the sum of the sizes of each row's entries."""
        norms = np.zeros(len(self.squared_norms))
        cdef double[::1] out = norms
        cdef const Rows* rows = &self.rows
        cdef Py_ssize_t i, p, d = rows.n_features
        with nogil:
            for i in range(out.shape[0]):
                if rows.dense:
                    for p in range(d):
                        out[i] += fabs(entry(rows, i * d + p) - rows.centre[p])
                else:
                    for p in range(rows.indptr[i], rows.indptr[i + 1]):
                        out[i] += fabs(rows.data[p])
        return norms


def compress(RowSet dense):
    """Return the same rows, less their centre, in sparse form."""
    n = len(dense.squared_norms)
    indptr = np.zeros(n + 1, np.intp)
    parts = in_parts(partial(_compress_part, dense, indptr[1:]), n, 8 * dense.n_features)
    data, indices = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts))
    return RowSet.sparse(data, indices, indptr.cumsum(), dense.n_features)


def _compress_part(RowSet dense, Py_ssize_t[::1] counts, part):
    """Return the values and indices of these rows, and note how many each row has."""
    cdef Py_ssize_t i, start = part.start, stop = part.stop, d = dense.n_features, total = 0
    cdef double[::1] row = np.empty(d)
    cdef double[::1] data = np.empty((stop - start) * d)
    cdef int32_t[::1] indices = np.empty((stop - start) * d, np.int32)
    with nogil:
        for i in range(start, stop):
            DOUBLE_LOOPS.gather(&dense.rows, i, &row[0], 1)
            counts[i] = keep_nonzero(&row[0], d, &data[total], &indices[total])
            total += counts[i]
    return np.array(data[:total]), np.array(indices[:total])


cdef inline Py_ssize_t keep_nonzero(
    const double* row, Py_ssize_t d, double* data, int32_t* indices
) noexcept nogil:
    cdef Py_ssize_t f, count = 0
    cdef uint64_t bits
    for f in range(d):
        memcpy(&bits, row + f, 8)
        data[count] = row[f]
        indices[count] = f
        count += bits << 1 != 0  # an integer test is quicker, and both zeros fail it
    return count


cdef measure(RowSet self, Py_ssize_t n):
    self.n_features = self.rows.n_features
    self.is_sparse = not self.rows.dense
    self.per_row = self.rows.indptr[n] / <double>max(n, 1) if self.is_sparse else self.n_features
    self.squared_norms = np.empty(n)
    in_parts(partial(_measure_part, self), n, 8 * self.per_row)


def _measure_part(RowSet self, part):
    cdef double[::1] norms = self.squared_norms
    cdef double[::1] centred = np.empty(self.longest_row + 1)
    cdef const Rows* rows = &self.rows
    cdef Py_ssize_t i, start = part.start, stop = part.stop
    with nogil:
        for i in range(start, stop):
            if rows.dense:
                DOUBLE_LOOPS.gather(rows, i, &centred[0], 1)
                norms[i] = sum_of_squares(&centred[0], rows.n_features)
            else:
                norms[i] = sum_of_squares(
                    rows.data + rows.indptr[i], rows.indptr[i + 1] - rows.indptr[i]
                )


cdef inline double sum_of_squares(const double* values, Py_ssize_t n) noexcept nogil:
    cdef double[4] sums = [0, 0, 0, 0]  # independent sums do not wait for each other
    cdef Py_ssize_t block, lane
    for block in range(n // 4):
        for lane in range(4):
            sums[lane] += values[4 * block + lane] * values[4 * block + lane]
    for lane in range(n - n % 4, n):
        sums[0] += values[lane] * values[lane]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef inline double entry(const Rows* rows, Py_ssize_t position) noexcept nogil:
    if rows.dense_is_double:
        return (<const double*>rows.dense)[position]
    return (<const float*>rows.dense)[position]


cdef double distance(
    const Rows* a, Py_ssize_t i, const Rows* b, Py_ssize_t j, Difference difference
) noexcept nogil:
    """Sum the features' differences: slow, but free of cancellation."""
    cdef double total = 0
    cdef Py_ssize_t f, p, q
    if a.dense:
        for f in range(a.n_features):
            total += difference(entry(a, i * a.n_features + f), entry(b, j * a.n_features + f))
        return total
    p = a.indptr[i]
    q = b.indptr[j]
    while p < a.indptr[i + 1] or q < b.indptr[j + 1]:
        if q == b.indptr[j + 1] or (p < a.indptr[i + 1] and a.indices[p] < b.indices[q]):
            total += difference(a.data[p], 0)
            p += 1
        elif p == a.indptr[i + 1] or b.indices[q] < a.indices[p]:
            total += difference(0, b.data[q])
            q += 1
        else:
            total += difference(a.data[p], b.data[q])
            p += 1
            q += 1
    return total
