"""Passes over all pairs of classes, as `packed.py` lists them. Samples are the last axis."""

import numpy as np

ctypedef fused amount:
    unsigned char
    double


def join(
    const double[:, :, ::1] sums, const Py_ssize_t[::1] offset,
    const Py_ssize_t[::1] against_later, const Py_ssize_t[::1] against_earlier,
):
    """Return each pair's sum, given the sums by class and by row of packed coefficients."""
    cdef Py_ssize_t first, last, i, k = sums.shape[0]
    joined = np.empty((k * (k - 1) // 2, sums.shape[2]))
    cdef double[:, ::1] out = joined
    cdef double* total
    cdef const double* of_first
    cdef const double* of_last
    with nogil:
        for first in range(k if sums.shape[2] else 0):
            for last in range(first + 1, k):
                total = &out[offset[first] + last, 0]
                of_first = &sums[first, against_later[last], 0]
                of_last = &sums[last, against_earlier[first], 0]
                for i in range(sums.shape[2]):
                    total[i] = of_first[i] + of_last[i]
    return joined


def per_class(
    const amount[:, ::1] for_first, const amount[:, ::1] for_last, const Py_ssize_t[:] firsts,
    const Py_ssize_t[:] lasts, Py_ssize_t k,
):
    """Return each class's total of what its pairs give to their first and to their last class."""
    totals = np.zeros((k, for_first.shape[1]))
    cdef double[:, ::1] out = totals
    cdef Py_ssize_t first, last, i, pair
    with nogil:
        for pair in range(firsts.shape[0]):
            first = firsts[pair]
            last = lasts[pair]
            for i in range(out.shape[1]):
                out[first, i] += for_first[pair, i]
                out[last, i] += for_last[pair, i]
    return totals
