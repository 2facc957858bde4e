"""BLAS and LAPACK on blocks of a column-major matrix: in place, and without the GIL.

SciPy's own wrappers would copy each block. Only a block's shape and column stride reach the
32-bit integers of BLAS, so the matrix may have more than 2^31 entries.
"""

from libc.limits cimport INT_MAX
from scipy.linalg.cython_blas cimport dgemm, dsyrk, dtrsm
from scipy.linalg.cython_lapack cimport dlatrd, dormqr, dpotrf, dstedc

import numpy as np


cdef int column_stride(double[:, :] block, Py_ssize_t rows, Py_ssize_t columns) except -1:
    """Return the leading dimension of a block, which must have this shape and not be empty."""
    cdef Py_ssize_t stride = block.strides[1] // <Py_ssize_t>sizeof(double) if columns > 1 else rows
    if block.shape[0] != rows or block.shape[1] != columns or rows < 1 or columns < 1:
        raise ValueError("The shapes of the blocks do not agree.")
    if (rows > 1 and block.strides[0] != sizeof(double)) or not rows <= stride <= INT_MAX:
        raise ValueError("A block must be column-major.")
    return stride


def factorise(double[:, :] square):
    """Replace the lower triangle, (n, n), with its Cholesky factor. Return whether it has one."""
    cdef int n = square.shape[0], info
    cdef int stride = column_stride(square, n, n)
    with nogil:
        dpotrf("L", &n, &square[0, 0], &stride, &info)
    return info == 0


def divide(double[:, :] block, double[:, :] lower):
    """block = block @ inverse(lower).T, for a block (m, n) and a lower triangle (n, n)."""
    cdef int m = block.shape[0], n = block.shape[1]
    cdef int block_stride = column_stride(block, m, n)
    cdef int lower_stride = column_stride(lower, n, n)
    cdef double one = 1
    with nogil:
        dtrsm(
            "R", "L", "T", "N", &m, &n, &one, &lower[0, 0], &lower_stride,
            &block[0, 0], &block_stride,
        )


def subtract_product(double[:, :] block, double[:, :] left, double[:, :] right):
    """block -= left @ right.T, for the shapes (m, n), (m, k) and (n, k)."""
    cdef int m = block.shape[0], n = block.shape[1], k = left.shape[1]
    cdef int block_stride = column_stride(block, m, n)
    cdef int left_stride = column_stride(left, m, k)
    cdef int right_stride = column_stride(right, n, k)
    cdef double one = 1, minus_one = -1
    with nogil:
        dgemm(
            "N", "T", &m, &n, &k, &minus_one, &left[0, 0], &left_stride,
            &right[0, 0], &right_stride, &one, &block[0, 0], &block_stride,
        )


def subtract_square(double[:, :] square, double[:, :] left):
    """square -= left @ left.T in the lower triangle only, for the shapes (n, n) and (n, k)."""
    cdef int n = square.shape[0], k = left.shape[1]
    cdef int square_stride = column_stride(square, n, n)
    cdef int left_stride = column_stride(left, n, k)
    cdef double one = 1, minus_one = -1
    with nogil:
        dsyrk(
            "L", "N", &n, &k, &minus_one, &left[0, 0], &left_stride,
            &one, &square[0, 0], &square_stride,
        )


def reduce_panel(double[:, :] square, double[::1] off_diagonal, double[::1] tau):
    """Make the first len(tau) columns of a lower triangle tridiagonal, as LAPACK's dlatrd does.

    They then hold the reflectors V. Return W, (n, len(tau)): the rest of the (n, n) square still
    has to lose V W' + W V'.
    """
    cdef int n = square.shape[0], width = tau.shape[0]
    cdef int stride = column_stride(square, n, n)
    if not 0 < width < n or off_diagonal.shape[0] != width:
        raise ValueError("The panel does not fit the matrix.")
    update = np.zeros((n, width), order="F")
    cdef double[::1, :] w = update
    with nogil:
        dlatrd("L", &n, &width, &square[0, 0], &stride, &off_diagonal[0], &tau[0], &w[0, 0], &n)
    return update


def tridiagonal_eigenvectors(double[::1] diagonal, double[::1] off_diagonal):
    """Replace `diagonal`, (n,), with the eigenvalues, and return the eigenvectors as columns."""
    cdef Py_ssize_t size = diagonal.shape[0]
    if size < 2 or off_diagonal.shape[0] != size - 1 or size * (size + 4) >= INT_MAX:
        raise ValueError("LAPACK cannot take a tridiagonal matrix of this size.")
    cdef int n = size, n_work = 1 + size * (size + 4), n_integers = 3 + 5 * size, info
    vectors = np.empty((n, n), order="F")
    cdef double[::1, :] z = vectors
    cdef double[::1] work = np.empty(n_work)
    cdef int[::1] integers = np.empty(n_integers, np.intc)
    with nogil:
        dstedc(
            "I", &n, &diagonal[0], &off_diagonal[0], &z[0, 0], &n,
            &work[0], &n_work, &integers[0], &n_integers, &info,
        )
    if info:
        raise np.linalg.LinAlgError("The eigenvalues did not converge.")
    return vectors


def reflect(double[:, :] block, double[:, :] reflectors, double[::1] tau):
    """block = Q @ block, for a block (m, n) and the Q of Householder reflectors (m, len(tau)).

    LAPACK may write to `reflectors` meanwhile, so threads must not share them.
    """
    cdef int m = block.shape[0], n = block.shape[1], k = tau.shape[0], info
    cdef int block_stride = column_stride(block, m, n)
    cdef int stride = column_stride(reflectors, m, k)
    cdef int n_work = 64 * (n + 65)  # enough for the largest block size of dormqr
    cdef double[::1] work = np.empty(n_work)
    with nogil:
        dormqr(
            "L", "N", &m, &n, &k, &reflectors[0, 0], &stride, &tau[0],
            &block[0, 0], &block_stride, &work[0], &n_work, &info,
        )
    if info:
        raise ValueError("There are more reflectors than rows.")
