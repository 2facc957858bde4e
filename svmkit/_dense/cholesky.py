"""Cholesky's factorisation A = L L', in place in a column-major matrix.

LAPACK's own runs on the threads of BLAS, where it ignores Ctrl-C, rounds differently for each
number of threads and, in OpenBLAS, crashes on large matrices.
"""

import numpy as np
from scipy.linalg import solve_triangular

from svmkit._dense import blocks
from svmkit._dense.tiles import EDGE, TILE_HEIGHT, lower_tiles, spans
from svmkit._threads import Workers
from svmkit._typing import Floats


def factorise(matrix: Floats, workers: Workers) -> bool:
    """Replace the lower triangle of an (n, n) matrix with L, and return whether L exists."""
    return all(
        _eliminate_panel(matrix[first:, first:], workers) for first in range(0, len(matrix), EDGE)
    )


def _eliminate_panel(matrix: Floats, workers: Workers) -> bool:
    """Factorise the first columns, and leave their Schur complement in the others."""
    corner = matrix[:EDGE, :EDGE]
    panel = matrix[EDGE:, :EDGE]
    rest = matrix[EDGE:, EDGE:]
    if not blocks.factorise(corner):
        return False

    def update(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        if rows == columns:
            blocks.subtract_square(rest[tile], panel[rows])
        else:
            blocks.subtract_product(rest[tile], panel[rows], panel[columns])

    workers.map(lambda rows: blocks.divide(panel[rows], corner), spans(0, len(panel), EDGE))
    workers.map(update, lower_tiles(len(rest)))
    return True


def solve(factor: Floats, targets: Floats, workers: Workers) -> Floats:
    """Return inverse(A) @ targets, given L, (n, n), and targets, (n, n_targets)."""
    solution = targets.copy()
    bands = spans(0, len(factor), EDGE)
    for band in bands:
        workers.check()
        later = slice(band.stop, None)
        solution[band] = solve_triangular(
            factor[band, band], solution[band], lower=True, check_finite=False
        )
        solution[later] -= factor[later, band] @ solution[band]
    for band in reversed(bands):
        workers.check()
        later = slice(band.stop, None)
        solution[band] -= factor[later, band].T @ solution[later]
        solution[band] = solve_triangular(
            factor[band, band], solution[band], trans="T", lower=True, check_finite=False
        )
    return solution


def inverse_diagonal(factor: Floats, workers: Workers) -> Floats:
    """Return the diagonal of inverse(A) given L, (n, n): the squared row norms of inverse(L)'.

    Each band of those rows is a forward substitution of its own, in the unused upper triangle.
    """
    n = len(factor)

    def squared_norms(band: slice) -> Floats:
        factor[band, band.stop :] = 0
        norms = np.zeros(band.stop - band.start)
        for columns in spans(band.start, n, EDGE):
            inverse = np.eye(len(norms), order="F") if columns == band else factor[band, columns]
            blocks.divide(inverse, factor[columns, columns])
            norms += np.einsum("ij,ij->i", inverse, inverse)
            for later in spans(columns.stop, n, TILE_HEIGHT):
                workers.check()
                blocks.subtract_product(factor[band, later], inverse, factor[later, columns])
        return norms

    return np.concatenate(workers.map(squared_norms, spans(0, n, EDGE)))
