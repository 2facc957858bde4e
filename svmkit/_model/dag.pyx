"""Classifies by a decision DAG, evaluating only the models on each sample's path."""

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
    const Py_ssize_t[::1] bounds, const double[::1] sizes, const Py_ssize_t[::1] offset,
    const Py_ssize_t[::1] against_later, const Py_ssize_t[::1] against_earlier,
):
    """Return each sample's class, and the least |margin| / size of the models on its path.

    The latter is NaN if a margin on the path overflows.
    `kernel` has shape (n_samples, n_vectors). `coef` is packed, and the last three arguments are
    `packed.lookup`.
    """
    labels = np.empty(kernel.shape[0], np.intp)
    clearances = np.full(kernel.shape[0], INFINITY)
    cdef Py_ssize_t[::1] label = labels
    cdef double[::1] clearance = clearances
    cdef Py_ssize_t sample, first, last, pair, a, b, k = bounds.shape[0] - 1
    cdef double margin
    cdef const real* values
    with nogil:
        for sample in range(kernel.shape[0]):
            first = 0
            last = k - 1
            while first < last:
                pair = offset[first] + last
                a = bounds[first]
                b = bounds[last]
                values = &kernel[sample, 0]
                margin = (
                    dot(values + a, &coef[against_later[last], 0] + a, bounds[first + 1] - a)
                    + dot(values + b, &coef[against_earlier[first], 0] + b, bounds[last + 1] - b)
                    + intercept[pair]
                )
                if not isfinite(margin):
                    clearance[sample] = NAN
                elif fabs(margin) < clearance[sample] * sizes[pair]:  # never true of a NaN
                    clearance[sample] = fabs(margin) / sizes[pair]
                if margin > 0:
                    last -= 1
                else:
                    first += 1
            label[sample] = first
    return labels, clearances
