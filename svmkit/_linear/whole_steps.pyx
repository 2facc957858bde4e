"""Newton's method without a line search, for a small problem with a squared loss and an L2 penalty.

The objective is quadratic until a sample enters or leaves the loss, so a step that changes no
sample's side ends at the optimum. Such steps can cycle, but seldom do.
"""

from libc.math cimport sqrt
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dsyrk
from scipy.linalg.cython_lapack cimport dposv

import numpy as np

from svmkit._data.features cimport Features, row_add, row_dot
from svmkit._linear.pointwise cimport shrunk


def minimise(
    Features features, const double[::1] target, const double[::1] cost, const double[::1] lower,
    const double[::1] upper, double epsilon, Py_ssize_t n_penalised, int most_steps,
):
    """Return the weights, (1, width), or None if they do not settle. The loss is `ScalarLoss`."""
    cdef int count, failed, step, width = features.width, one = 1
    cdef Py_ssize_t i, j, n = features.n_samples
    weights = np.zeros((1, width))
    cdef double[:, ::1] w = weights, scratch = np.empty((n + width + 2, width))
    cdef double* descent = &scratch[0, 0]
    cdef double* hessian = &scratch[1, 0]
    cdef double* batch = &scratch[1 + width, 0]
    cdef signed char[::1] sides = np.zeros(n, np.int8)
    cdef double error, unit = 1, zero = 0
    cdef signed char side
    cdef bint is_settled = False
    with nogil:
        for step in range(most_steps):
            memset(descent, 0, width * sizeof(double))
            memset(batch, 0, n * width * sizeof(double))
            count = 0
            is_settled = step > 0
            for i in range(n):
                error = shrunk(target[i] - row_dot(features, i, &w[0, 0]), epsilon)
                error = min(max(error, lower[i]), upper[i])
                side = (error > 0) - (error < 0)
                is_settled &= side == sides[i] or (not epsilon and side == -sides[i])
                sides[i] = side
                if side:
                    row_add(features, i, 2 * cost[i] * error, descent)
                    row_add(features, i, sqrt(2 * cost[i]), batch + count * width)
                    count += 1
            dsyrk("L", "N", &width, &count, &unit, batch, &width, &zero, hessian, &width)
            for j in range(n_penalised):
                hessian[j * width + j] += 1
                descent[j] -= w[0, j]
            dposv("L", &width, &one, hessian, &width, descent, &width, &failed)
            if failed:
                is_settled = False
                break
            for j in range(width):  # once settled, this only removes rounding
                w[0, j] += descent[j]
            if is_settled:
                break
    return weights if is_settled else None
