"""Passes over all pairs of classes, as `packed.py` lists them. Samples are the last axis."""

from libc.math cimport NAN
from libc.stdint cimport int32_t
from scipy.linalg.cython_lapack cimport dposv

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


def votes(const unsigned char[:, ::1] first_wins, Py_ssize_t k):
    """Return the pairs that each class wins."""
    totals = np.zeros((k, first_wins.shape[1]), np.int32)
    cdef int32_t[:, ::1] out = totals
    cdef Py_ssize_t first, last, i, n = first_wins.shape[1], pair = 0
    cdef const unsigned char* won
    cdef int32_t* counts
    cdef int32_t own
    with nogil:
        for first in range(k - 1 if n else 0):
            # The pairs of one first class are a run, as the later classes are.
            won = &first_wins[pair, 0]
            counts = &out[first + 1, 0]
            for i in range((k - first - 1) * n):
                counts[i] += 1 - won[i]
            counts = &out[first, 0]
            if n == 1:
                own = 0
                for last in range(k - first - 1):
                    own += won[last]
                counts[0] += own
            else:
                for last in range(k - first - 1):
                    for i in range(n):
                        counts[i] += won[last * n + i]
            pair += k - first - 1
    return totals


def couple(const double[:, :] wins, int k, double least):
    """Minimise the sum of (r_ji p_i - r_ij p_j)^2: method 2 of Wu, Lin and Weng (2004).

    `wins` is each pair's probability of its first class, and is kept `least` away from 0 and 1. The
    result has a row for each class, and is not normalised.
    """
    coupled = np.ones((wins.shape[1], k))
    cdef double[:, ::1] out = coupled
    cdef double[:, ::1] system = np.empty((k, k))
    cdef double[::1] diagonal = np.empty(k)
    cdef Py_ssize_t sample, first, last, pair
    cdef int one = 1, info
    cdef double won, lost, own
    with nogil:
        for sample in range(wins.shape[1]):
            # Adding 1 to every entry is constant where the p sum to 1, and makes it definite.
            diagonal[:] = 1
            pair = 0
            for first in range(k):
                own = diagonal[first]
                for last in range(first + 1, k):
                    won = wins[pair, sample]
                    won = least if won < least else 1 - least if won > 1 - least else won
                    lost = 1 - won
                    system[first, last] = 1 - won * lost
                    own += lost * lost
                    diagonal[last] += won * won
                    pair += 1
                system[first, first] = own
            dposv("L", &k, &one, &system[0, 0], &k, &out[sample, 0], &k, &info)
            if info:  # only of a NaN
                out[sample, :] = NAN
    return coupled.T
