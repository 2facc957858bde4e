"""Systems whose matrix is positive semidefinite but for rounding."""

import numpy as np
from scipy.linalg import lapack

from svmkit._dense import cholesky
from svmkit._dense.tiles import EDGE
from svmkit._threads import Workers
from svmkit._typing import Floats

_LEAST_RIDGE = 1e-13  # as a share of the diagonal: some hundreds of roundings


def factor(matrix: Floats, workers: Workers) -> Floats:
    """Return the Cholesky factor of an (n, n) matrix with as little more diagonal as it needs."""
    largest = np.abs(matrix).max(initial=0) or 1.0
    if not largest < 1e300:
        raise ValueError("The kernel overflows float64 on this data. Scale the features.")
    sizes = np.maximum(np.abs(matrix.diagonal()), _LEAST_RIDGE * largest)
    ridge = _LEAST_RIDGE
    while True:
        lower = np.array(matrix, order="F")
        np.fill_diagonal(lower, matrix.diagonal() + ridge * sizes)
        if cholesky.factorise(lower, workers):
            return lower
        ridge *= 100


def solve(matrix: Floats, targets: Floats, workers: Workers) -> Floats:
    """Return inverse(matrix) @ targets in that sense, for targets of shape (n, n_targets)."""
    lower = factor(matrix, workers)
    if 0 < len(lower) <= EDGE:  # in one call, for the sake of many small systems
        return lapack.dpotrs(lower, targets, lower=1)[0]
    return cholesky.solve(lower, targets, workers)
