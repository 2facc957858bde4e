"""Chooses the next working set."""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport uint8_t, uint64_t

import numpy as np

from svmkit._qp.variables cimport Variables

# Gains from which a cut-off is guessed, so that only a few more than are wanted need ordering.
cdef Py_ssize_t PROBES = 1024


def choose_working_set(Variables variables, Py_ssize_t size, const Py_ssize_t[::1] previous):
    """Return the worst violators from both ends, and those of `previous` that are still free."""
    cdef double[:, ::1] gains = variables.urgency()
    cdef Py_ssize_t n = variables.size, i, k, start, stop, n_free = 0, kept, room
    is_chosen = np.zeros(n, bool)
    cdef uint8_t[::1] chosen = is_chosen.view(np.uint8)
    cdef Py_ssize_t[::1] indices = np.empty(n + 1, np.intp)
    cdef double[::1] scratch = np.empty(n + 1)
    cdef int group, end, ends_left = 2 * (variables.split > 0) + 2 * (variables.split < n)
    with nogil:
        for k in range(previous.shape[0]):
            i = indices[n_free] = previous[k]
            n_free += gains[0, i] == -gains[1, i]
        kept = min(n_free, size // 2)
        for k in range(kept):
            i = indices[k * n_free // kept]
            chosen[i] = True
            gains[0, i] = gains[1, i] = -INFINITY
        room = size - kept
        for group in range(2):
            start = variables.boundary(group)
            stop = variables.boundary(group + 1)
            for end in range(2 if stop > start else 0):
                room -= choose_largest(
                    &gains[end, start], stop - start, room // ends_left, &chosen[start],
                    &indices[0], &scratch[0],
                )
                ends_left -= 1
    return is_chosen.nonzero()[0]


cdef Py_ssize_t choose_largest(
    const double* gains, Py_ssize_t n, Py_ssize_t wanted, uint8_t* chosen, Py_ssize_t* indices,
    double* scratch,
) noexcept nogil:
    """Mark the `wanted` largest gains but for -inf. Return how many had no mark before."""
    cdef Py_ssize_t k, count = 0, ties = 0, above = 0, credit = 0, new = 0, stride = n // PROBES
    cdef double least = -INFINITY, expected
    if wanted <= 0:
        return 0
    if stride > 1 and 2 * wanted < n:
        for k in range(PROBES):
            scratch[k] = gains[k * stride]
        expected = wanted / <double>stride
        least = kth_largest(scratch, PROBES, min(PROBES, <int>(expected + 3 * sqrt(expected)) + 3))
        count = at_least(gains, n, least, indices)
    if count < wanted:
        count = at_least(gains, n, -INFINITY, indices)
    least = -INFINITY
    if count > wanted:
        for k in range(count):
            scratch[k] = gains[indices[k]]
        least = kth_largest(scratch, count, wanted)
    for k in range(count):
        above += gains[indices[k]] > least
        ties += gains[indices[k]] == least
    for k in range(count):
        # Ties are taken at even steps, because neighbouring samples are often alike.
        credit += (wanted - above) * (gains[indices[k]] == least)
        if gains[indices[k]] > least or credit >= ties > 0:
            credit -= ties * (gains[indices[k]] == least)
            new += not chosen[indices[k]]
            chosen[indices[k]] = True
    return new


cdef Py_ssize_t at_least(
    const double* gains, Py_ssize_t n, double least, Py_ssize_t* indices
) noexcept nogil:
    cdef Py_ssize_t i, count = 0
    for i in range(n):
        indices[count] = i
        count += (gains[i] >= least) & (gains[i] > -INFINITY)
    return count


cdef double kth_largest(double* values, Py_ssize_t n, Py_ssize_t k) noexcept nogil:
    """Quickselect without branches, for k from 1 to n. It overwrites the values."""
    cdef uint64_t state = n
    cdef Py_ssize_t i, above, below, kept
    cdef double pivot, sign
    while True:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL  # Knuth's generator
        pivot = values[(state >> 33) % n]
        above = below = kept = 0
        for i in range(n):
            above += values[i] > pivot
            below += values[i] < pivot
        if above < k <= n - below:
            return pivot
        sign = 1 if k <= above else -1
        k -= 0 if k <= above else n - below
        for i in range(n):
            values[kept] = values[i]
            kept += sign * values[i] > sign * pivot
        n = kept
