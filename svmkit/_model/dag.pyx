"""Classifies by a decision DAG, evaluating only the machines on each row's path."""

from libc.math cimport INFINITY, NAN, fabs, isfinite
from scipy.linalg.cython_blas cimport ddot, sdot

import numpy as np

ctypedef fused real:
    float
    double


cdef inline double dot(const real* a, const real* b, int n) noexcept nogil:
    cdef int step = 1
    if real is float:
        return sdot(&n, <float*>a, &step, <float*>b, &step)
    else:
        return ddot(&n, <double*>a, &step, <double*>b, &step)


def walk(
    const real[:, ::1] kernel, const real[:, ::1] coef, const double[::1] intercept,
    const Py_ssize_t[::1] bounds, const double[::1] sizes,
):
    """Return each row's class, and the least |margin| / size of the machines on its path.

    The latter is NaN if a margin on the path overflows.
    `kernel` is rows by vectors; `coef` and `bounds` are those of a pairwise `Expansion`.
    """
    labels = np.empty(kernel.shape[0], np.intp)
    clearances = np.full(kernel.shape[0], INFINITY)
    cdef Py_ssize_t[::1] label = labels
    cdef double[::1] clearance = clearances
    cdef Py_ssize_t row, first, last, pair, a, b, k = bounds.shape[0] - 1
    cdef double margin
    with nogil:
        for row in range(kernel.shape[0]):
            first = 0
            last = k - 1
            while first < last:
                pair = first * (2 * k - first - 3) // 2 + last - 1
                a = bounds[first]
                b = bounds[last]
                margin = (
                    dot(&kernel[row, 0] + a, &coef[last - 1, 0] + a, bounds[first + 1] - a)
                    + dot(&kernel[row, 0] + b, &coef[first, 0] + b, bounds[last + 1] - b)
                    + intercept[pair]
                )
                if not isfinite(margin):
                    clearance[row] = NAN
                elif fabs(margin) < clearance[row] * sizes[pair]:  # never true of a NaN
                    clearance[row] = fabs(margin) / sizes[pair]
                if margin > 0:
                    last -= 1
                else:
                    first += 1
            label[row] = first
    return labels, clearances
