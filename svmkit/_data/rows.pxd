from svmkit._native.table cimport Difference, Rows


cdef class RowSet:
    cdef Rows rows
    cdef readonly object arrays
    cdef readonly object squared_norms
    cdef readonly Py_ssize_t longest_row, n_features
    cdef readonly double per_row
    cdef readonly bint is_sparse


cdef double distance(
    const Rows* a, Py_ssize_t i, const Rows* b, Py_ssize_t j, Difference difference
) noexcept nogil
