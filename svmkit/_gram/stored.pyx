"""Reads kernel values that are already in memory."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport fabs
from scipy.linalg.cython_blas cimport ddot

from svmkit._native.dispatch cimport loops_for
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport Loops

ctypedef fused real:
    float
    double

ctypedef fused kept:
    float
    double


cdef class Stored:
    """A float32 or float64 matrix with any strides.

    Given all four, it is the symmetric [[first, cross], [mirrored, second]], so that
    pairs of classes can share their diagonal blocks.
    """

    def __init__(self, first, cross=None, mirrored=None, second=None):
        cdef const double[:, :] doubles
        cdef const float[:, :] floats
        cdef Quarter* quarter
        self.arrays = [first] if cross is None else [first, cross, mirrored, second]
        self.split = PY_SSIZE_T_MAX if cross is None else len(first)
        self.is_double = first.itemsize == 8
        for index, array in enumerate(self.arrays):
            quarter = &self.quarters[index // 2][index % 2]
            quarter.row_stride, quarter.column_stride = array.strides
            if not array.size:
                continue
            if self.is_double:
                doubles = array
                quarter.start = <const char*>&doubles[0, 0]
            else:
                floats = array
                quarter.start = <const char*>&floats[0, 0]

    cdef Selection select(self, const Py_ssize_t[::1] columns) noexcept nogil:
        cdef Selection selection
        cdef Py_ssize_t i, split = 0, count = columns.shape[0]
        selection.columns = &columns[0] if count else NULL
        selection.count = count
        selection.is_run[0] = selection.is_run[1] = True
        while split < count and columns[split] < self.split:
            selection.is_run[0] &= columns[split] == columns[0] + split
            split += 1
        selection.split = split
        for i in range(split, count):
            selection.is_run[1] &= columns[i] == columns[split] + i - split
            selection.split = -1 if columns[i] < self.split else selection.split
        return selection

    cdef const char* row(self, Py_ssize_t row, int side) noexcept nogil:
        """Return where a row starts in the first or the second block of columns."""
        cdef const Quarter* quarter = &self.quarters[row >= self.split][side]
        return quarter.start + (row - self.split if row >= self.split else row) * quarter.row_stride

    cdef bint is_in_place(self, const Selection* selection, const Loops* loops) noexcept nogil:
        """Whether `gather` would only copy one run of each row."""
        return (
            self.split == PY_SSIZE_T_MAX
            and selection.is_run[0]
            and self.is_double == (loops.itemsize == 8)
            and self.quarters[0][0].column_stride == loops.itemsize
        )

    cdef void gather(
        self, Py_ssize_t row, const Selection* selection, const Loops* loops, char* out
    ) noexcept nogil:
        if self.is_double and loops.itemsize == 8:
            pick[double, double](self, row, selection, <double*>out, 0)
        elif self.is_double:
            pick[float, double](self, row, selection, <float*>out, 0)
        elif loops.itemsize == 8:
            pick[double, float](self, row, selection, <double*>out, 0)
        else:
            pick[float, float](self, row, selection, <float*>out, 0)

    def fill(
        self, const Py_ssize_t[::1] columns, const Py_ssize_t[::1] rows, real[:, :] out,
        const Py_ssize_t[::1] out_rows,
    ):
        """out[out_rows] = matrix[rows][:, columns]. The rows of `out` are contiguous."""
        cdef Selection selection = self.select(columns)
        cdef Py_ssize_t j
        with nogil:
            for j in range(rows.shape[0]):
                self.gather(
                    rows[j], &selection, loops_for(real is float), <char*>&out[out_rows[j], 0]
                )

    def accumulate(
        self, const Py_ssize_t[::1] columns, const Py_ssize_t[::1] rows,
        const Py_ssize_t[::1] bounds, const double[:, :] coef, double[:, :, :] out,
    ):
        """out[s, k] += coef[k, j] * matrix[rows[j], columns], for each j in segment s."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef Py_ssize_t j, k, s, count = columns.shape[0]
        cdef Selection selection = self.select(columns)
        cdef char* values = allocate(count * loops.itemsize)
        with nogil:
            for s in range(bounds.shape[0] - 1):
                for j in range(bounds[s], bounds[s + 1]):
                    self.gather(rows[j], &selection, loops, values)
                    for k in range(coef.shape[0]):
                        if coef[k, j]:
                            loops.add_scaled(&out[s, k, 0], values, coef[k, j], count)
        release(values)

    def accumulate_across(
        self, const Py_ssize_t[::1] rows, const Py_ssize_t[::1] columns,
        const Py_ssize_t[::1] bounds, const double[:, ::1] coef, double[:, :, :] out,
    ):
        """out[s, k, i] += coef[k, j] * matrix[rows[i], columns[j]], for each j in segment s."""
        cdef Py_ssize_t i, k, s
        cdef int count, step = 1
        cdef Selection selection = self.select(columns)
        cdef double* values = <double*>allocate(columns.shape[0] * sizeof(double))
        with nogil:
            for i in range(rows.shape[0]):
                self.gather(rows[i], &selection, loops_for(False), <char*>values)
                for s in range(bounds.shape[0] - 1):
                    count = bounds[s + 1] - bounds[s]
                    for k in range(coef.shape[0] if count else 0):
                        out[s, k, i] += ddot(
                            &count, values + bounds[s], &step, <double*>&coef[k, bounds[s]], &step
                        )
        release(values)

    def accumulate_whole(self, const Py_ssize_t[::1] rows, const double[::1] coef, double[::1] out):
        """out += coef @ matrix[rows], if the rows are contiguous."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef Py_ssize_t j, split = min(self.split, out.shape[0]), rest = out.shape[0] - split
        with nogil:
            for j in range(rows.shape[0]):
                loops.add_scaled(&out[0], self.row(rows[j], 0), coef[j], split)
                if rest:
                    loops.add_scaled(&out[split], self.row(rows[j], 1), coef[j], rest)

    def multiply_whole(self, const Py_ssize_t[::1] rows, const double[::1] x, double[::1] out):
        """out += matrix[rows] @ x, if the rows are contiguous."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef Py_ssize_t j, split = min(self.split, x.shape[0]), rest = x.shape[0] - split
        with nogil:
            for j in range(rows.shape[0]):
                out[j] += loops.inner(self.row(rows[j], 0), &x[0], split)
                if rest:
                    out[j] += loops.inner(self.row(rows[j], 1), &x[split], rest)


def transpose(const real[:, :] block, real[:, :] out):
    """out[:] = block.T, for contiguous rows, in strips that stay in cache."""
    cdef Py_ssize_t i, j, first = 0, last, stride = block.strides[0] // sizeof(real)
    cdef const real* column
    cdef real* row
    with nogil:
        while first < block.shape[0]:
            last = min(first + 64, block.shape[0])
            for j in range(block.shape[1]):
                column = &block[0, j]
                row = &out[j, 0]
                for i in range(first, last):
                    row[i] = column[i * stride]
            first = last


def survey_symmetry(
    const real[:, :] matrix, const Py_ssize_t[::1] samples, const double[::1] roots,
    double tolerance, Py_ssize_t start, Py_ssize_t stop,
):
    """Compare K = matrix[samples][:, samples] with its transpose, in K[start:stop, start:].

    Return the largest size met, and whether all agree to tolerance * roots[i] * roots[j].
    """
    cdef Py_ssize_t i, j, first = start, last
    cdef double above, below, largest = 0
    cdef bint differs = False
    with nogil:
        while first < samples.shape[0]:
            last = min(first + 32, samples.shape[0])  # so that the transposed reads stay in cache
            for i in range(start, stop):
                for j in range(first, last):
                    above = matrix[samples[i], samples[j]]
                    below = matrix[samples[j], samples[i]]
                    largest = max(largest, max(fabs(above), fabs(below)))
                    differs |= fabs(above - below) > tolerance * roots[i] * roots[j]
            first = last
    return largest, not differs


cdef void pick(
    Stored stored, Py_ssize_t row, const Selection* selection, real* out, kept _kind
) noexcept nogil:
    cdef const Quarter* pair = &stored.quarters[row >= stored.split][0]
    cdef const Py_ssize_t* columns = selection.columns
    cdef const kept* values
    cdef const char* address
    cdef Py_ssize_t i, start, stop, stride, offset
    cdef int side
    if selection.split < 0:
        for i in range(selection.count):
            side = columns[i] >= stored.split
            stride = (columns[i] - side * stored.split) * pair[side].column_stride
            out[i] = <real>(<const kept*>(stored.row(row, side) + stride))[0]
        return
    for side in range(1 + (selection.split < selection.count)):
        start = selection.split if side else 0
        stop = selection.count if side else selection.split
        stride = pair[side].column_stride
        values = <const kept*>stored.row(row, side)
        offset = stored.split if side else 0
        if stride == sizeof(kept) and selection.is_run[side] and start < stop:
            values += columns[start] - offset - start
            for i in range(start, stop):
                out[i] = <real>values[i]
        elif stride == sizeof(kept):
            for i in range(start, stop):
                out[i] = <real>values[columns[i] - offset]
        else:
            for i in range(start, stop):
                address = <const char*>values + (columns[i] - offset) * stride
                out[i] = <real>(<const kept*>address)[0]
