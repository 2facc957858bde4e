"""Passes over all pairs of classes, in the order (0, 1), (0, 2), ..., (1, 2), ...

Each line of an array holds one value for each row of data.
"""

import numpy as np

ctypedef fused amount:
    unsigned char
    double


def join(const double[:, :, ::1] sums):
    """Return each pair's line, given the sums by class and by line of a packed `Expansion`."""
    cdef Py_ssize_t first, last, i, pair = 0, k = sums.shape[0]
    joined = np.empty((k * (k - 1) // 2, sums.shape[2]))
    cdef double[:, ::1] out = joined
    with nogil:
        for first in range(k):
            for last in range(first + 1, k):
                for i in range(sums.shape[2]):
                    out[pair, i] = sums[first, last - 1, i] + sums[last, first, i]
                pair += 1
    return joined


def per_class(const amount[:, ::1] for_first, const amount[:, ::1] for_last, Py_ssize_t k):
    """Return each class's total of what its pairs give to their first and to their last class."""
    totals = np.zeros((k, for_first.shape[1]))
    cdef double[:, ::1] out = totals
    cdef Py_ssize_t first, last, i, pair = 0
    with nogil:
        for first in range(k):
            for last in range(first + 1, k):
                for i in range(out.shape[1]):
                    out[first, i] += for_first[pair, i]
                    out[last, i] += for_last[pair, i]
                pair += 1
    return totals
