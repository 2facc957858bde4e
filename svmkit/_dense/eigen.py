"""The eigenvalues and eigenvectors of a symmetric matrix.

These are the three stages of LAPACK's dsyevd, taken in parts so that our threads share them and
Ctrl-C gets in. Only the middle one, on a tridiagonal matrix, is a single call, of about a
seventh of the work.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import linalg

from svmkit._dense import blocks
from svmkit._dense.tiles import EDGE, lower_tiles, spans
from svmkit._threads import Workers
from svmkit._typing import Floats

#: In rows. The middle stage counts its n^2 + 4n + 1 values of workspace in 32 bits.
LARGEST = 46_338
#: In rows. Up to here one call of LAPACK takes about a tenth of a second.
LARGEST_IN_ONE_CALL = 1000
# In columns. A panel reads the matrix once for each, so a large matrix gets narrow ones.
_NARROWEST_PANEL = 4
_WIDEST_PANEL = 32
_VALUES_PER_PANEL = 1 << 29  # read in about a third of a second
_REFLECTORS_PER_CALL = 256  # between two looks at Ctrl-C: a tenth of a second on 40,000 rows


def check_size(n: int, job: str, remedy: str) -> None:
    """Raise unless `eigh` can take a matrix of n rows."""
    if n > LARGEST:
        raise ValueError(
            f"{job} needs the eigenvectors of a matrix of {n:,} rows, and LAPACK's 32-bit "
            f"integers allow {LARGEST:,}. {remedy}"
        )


def eigh(
    matrix: Floats, workers: Workers, check: Callable[[], None] = lambda: None
) -> tuple[Floats, Floats]:
    """Return the ascending eigenvalues of an (n, n) matrix, and the eigenvectors as columns.

    The lower triangle is read, and a column-major matrix is overwritten. `check` is called
    between the parts of a large matrix, and may raise.
    """
    n = len(matrix)
    if n <= LARGEST_IN_ONE_CALL:
        return linalg.eigh(matrix, overwrite_a=True, driver="evd")

    matrix = np.asfortranarray(matrix)
    off_diagonal = np.empty(n - 1)
    tau = np.empty(n - 1)
    width = min(max(_VALUES_PER_PANEL // math.comb(n, 2), _NARROWEST_PANEL), _WIDEST_PANEL)
    for panel in spans(0, n - 1, width):
        check()
        workers.check()
        rest = matrix[panel.start :, panel.start :]
        _tridiagonalise_panel(rest, off_diagonal[panel], tau[panel], workers)
    eigenvalues = matrix.diagonal().copy()
    if not (np.isfinite(eigenvalues).all() and np.isfinite(off_diagonal).all()):
        raise ValueError("The kernel overflows float64 on this data. Scale the features.")
    vectors = blocks.tridiagonal_eigenvectors(eigenvalues, off_diagonal)

    def reflect(panel: slice, columns: slice) -> None:
        check()
        rows = slice(panel.start + 1, None)
        blocks.reflect(vectors[rows, columns], matrix[rows, panel].copy("F"), tau[panel])

    for panel in reversed(spans(0, n - 1, _REFLECTORS_PER_CALL)):
        workers.map(partial(reflect, panel), spans(0, n, EDGE))
    return eigenvalues, vectors


def _tridiagonalise_panel(
    matrix: Floats, off_diagonal: Floats, tau: Floats, workers: Workers
) -> None:
    width = len(tau)
    update = blocks.reduce_panel(matrix, off_diagonal, tau)[width:]
    reflectors = matrix[width:, :width]
    rest = matrix[width:, width:]
    left = np.asfortranarray(np.hstack([reflectors, update]))
    right = np.asfortranarray(np.hstack([update, reflectors]))

    def subtract(tile: tuple[slice, slice]) -> None:
        rows, columns = tile
        blocks.subtract_product(rest[tile], left[rows], right[columns])

    workers.map(subtract, lower_tiles(len(rest)))
