"""Checks the index arrays of a compressed sparse matrix, in one pass."""

from libc.stdint cimport int32_t, int64_t

ctypedef fused index:
    int32_t
    int64_t


def inspect(const index[::1] indptr, const index[::1] indices, int64_t limit):
    """Return whether all positions and indices are in range, and whether each row's ascend."""
    cdef Py_ssize_t row, p
    cdef const index* entries = &indices[0] if indices.shape[0] else NULL
    cdef index lowest = 0, highest = -1
    cdef Py_ssize_t falls = 0, total = indptr[indptr.shape[0] - 1]
    cdef bint is_valid = indptr[0] == 0 and total <= indices.shape[0]
    with nogil:
        for row in range(indptr.shape[0] - 1):
            is_valid &= indptr[row] <= indptr[row + 1]
        if is_valid and total:
            lowest = highest = entries[0]
            for p in range(1, total):
                lowest = min(lowest, entries[p])
                highest = max(highest, entries[p])
                falls += entries[p] <= entries[p - 1]
            for row in range(1, indptr.shape[0] - 1):  # a fall from one row to the next is in order
                p = indptr[row]
                if indptr[row - 1] < p < total:
                    falls -= entries[p] <= entries[p - 1]
    return is_valid and 0 <= lowest and highest < limit, falls == 0
