"""A symmetric matrix of values from 0 to 1, in 16-bit fixed point.

It is kept in panels of columns, of shape (n_panels, capacity, PANEL_COLUMNS). Only the pages that
are written take memory, so it can grow in both directions without waste or a copy.
"""

from libc.stdint cimport uint16_t
from libc.string cimport memcpy

import numpy as np

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._native.dispatch cimport loops_for
from svmkit._native.table cimport FIXED_ONE, Loops

#: The distance between two neighbouring values.
STEP = 1.0 / FIXED_ONE

cpdef enum:
    PANEL_COLUMNS = 1024  # long enough to stream

cdef enum:
    MIRRORED_ROWS = 32  # at a time: their columns are then about one cache line


def store(
    uint16_t[:, :, ::1] matrix, const float[:, ::1] block, const Py_ssize_t[::1] rows,
    Py_ssize_t column, const unsigned char[::1] is_mirrored,
):
    """Keep these rows of the panel that starts at `column`, and their mirror image where asked."""
    cdef const Loops* loops = loops_for(True)
    cdef Py_ssize_t i, j, first = 0, count, width = block.shape[1]
    cdef uint16_t[:, ::1] rounded = np.empty((MIRRORED_ROWS, width), np.uint16)
    cdef Py_ssize_t[MIRRORED_ROWS] offsets
    cdef uint16_t* start = &matrix[0, 0, 0]
    cdef uint16_t* mirror
    with nogil:
        while first < rows.shape[0]:
            count = min(MIRRORED_ROWS, rows.shape[0] - first)
            for i in range(count):
                loops.to_fixed(&block[first + i, 0], &rounded[i, 0], width)
                memcpy(
                    &matrix[column // PANEL_COLUMNS, rows[first + i], 0], &rounded[i, 0], 2 * width
                )
                offsets[i] = offset_of(rows[first + i], matrix.shape[1])
            for j in range(width):
                mirror = start + (column + j) * PANEL_COLUMNS
                for i in range(count if is_mirrored[j] else 0):
                    mirror[offsets[i]] = rounded[i, j]
            first += count


cdef inline Py_ssize_t offset_of(Py_ssize_t column, Py_ssize_t capacity) noexcept nogil:
    """Return where a column lies, from the start of its row in the first panel."""
    return column // PANEL_COLUMNS * capacity * PANEL_COLUMNS + column % PANEL_COLUMNS


def accumulate(
    const uint16_t[:, :, ::1] panels, const Py_ssize_t[::1] rows, const float[::1] coef,
    float level, float[::1] out,
):
    """out += coef @ (matrix[rows] - level), in steps, for the first columns of these panels.

    Taking off a typical `level` keeps the partial sums small.
    """
    cdef const Loops* loops = loops_for(True)
    cdef Py_ssize_t j, panel, start, count
    with nogil:
        for panel in range(panels.shape[0]):
            start = panel * PANEL_COLUMNS
            count = min(PANEL_COLUMNS, out.shape[0] - start)
            for j in range(rows.shape[0]):
                loops.fixed_add(&panels[panel, rows[j], 0], level, coef[j], &out[start], count)


cdef class FixedPointRows(KernelRows):
    """float32 rows, picked at the indices `members` of the matrix."""

    cdef const uint16_t[:, :, ::1] matrix
    cdef Py_ssize_t[::1] offsets

    def __init__(self, matrix, members, diagonal, list recycled):
        super().__init__(members, diagonal, True)
        self.matrix = matrix
        self.offsets = np.empty(len(members), np.intp)
        cdef Py_ssize_t j
        for j in range(self.offsets.shape[0]):
            self.offsets[j] = offset_of(self.members[j], self.matrix.shape[1])
        self.reserve(len(members), recycled)

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        cdef const uint16_t* values = &self.matrix[0, self.members[i], 0]
        cdef const Py_ssize_t* offsets = &self.offsets[0]
        cdef float* row = <float*>out
        cdef Py_ssize_t j, count = self.members.shape[0]
        for j in range(count):
            row[j] = <float>(1.0 / FIXED_ONE) * values[offsets[j]]
