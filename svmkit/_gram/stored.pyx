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

    Given `cross` and `second` too, it is the symmetric [[first, cross], [cross', second]], so
    that pairs of classes can share their diagonal blocks.
    """

    def __init__(self, first, cross=None, second=None):
        cdef const double[:, :] doubles
        cdef const float[:, :] floats
        cdef Quarter* quarter
        self.arrays = [first] if cross is None else [first, cross, cross.T, second]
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

    cdef void gather(
        self, Py_ssize_t row, const Py_ssize_t* columns, Py_ssize_t count, const Loops* loops,
        char* out,
    ) noexcept nogil:
        cdef const Quarter* pair = &self.quarters[row >= self.split][0]
        row -= self.split if row >= self.split else 0
        if self.is_double and loops.itemsize == 8:
            pick[double, double](pair, self.split, row, columns, count, <double*>out, 0)
        elif self.is_double:
            pick[float, double](pair, self.split, row, columns, count, <float*>out, 0)
        elif loops.itemsize == 8:
            pick[double, float](pair, self.split, row, columns, count, <double*>out, 0)
        else:
            pick[float, float](pair, self.split, row, columns, count, <float*>out, 0)

    def fill(
        self, const Py_ssize_t[::1] columns, const Py_ssize_t[::1] rows, real[:, :] out,
        const Py_ssize_t[::1] out_rows,
    ):
        """out[out_rows] = matrix[rows][:, columns]. The rows of `out` are contiguous."""
        cdef Py_ssize_t j
        with nogil:
            for j in range(rows.shape[0]):
                self.gather(
                    rows[j], &columns[0], columns.shape[0], loops_for(real is float),
                    <char*>&out[out_rows[j], 0],
                )

    def accumulate(
        self, const Py_ssize_t[::1] columns, const Py_ssize_t[::1] rows,
        const Py_ssize_t[::1] bounds, const double[:, :] coef, double[:, :, :] out,
    ):
        """out[s, k] += coef[k, j] * matrix[rows[j], columns], for each j in segment s."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef Py_ssize_t j, k, s, count = columns.shape[0]
        cdef char* values = allocate(count * loops.itemsize)
        with nogil:
            for s in range(bounds.shape[0] - 1):
                for j in range(bounds[s], bounds[s + 1]):
                    self.gather(rows[j], &columns[0], count, loops, values)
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
        cdef double* values = <double*>allocate(columns.shape[0] * sizeof(double))
        with nogil:
            for i in range(rows.shape[0]):
                self.gather(rows[i], &columns[0], columns.shape[0], loops_for(False), <char*>values)
                for s in range(bounds.shape[0] - 1):
                    count = bounds[s + 1] - bounds[s]
                    for k in range(coef.shape[0] if count else 0):
                        out[s, k, i] += ddot(
                            &count, values + bounds[s], &step, <double*>&coef[k, bounds[s]], &step
                        )
        release(values)

    def accumulate_whole(
        self, const Py_ssize_t[::1] rows, const double[::1] coef, double[::1] out
    ):
        """out += coef @ matrix[rows], for a single array with contiguous rows."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef const Quarter* whole = &self.quarters[0][0]
        cdef Py_ssize_t j
        with nogil:
            for j in range(rows.shape[0]):
                loops.add_scaled(
                    &out[0], whole.start + rows[j] * whole.row_stride, coef[j], out.shape[0]
                )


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
    const Quarter* pair, Py_ssize_t split, Py_ssize_t row, const Py_ssize_t* columns,
    Py_ssize_t count, real* out, kept _kind,
) noexcept nogil:
    cdef const char* left = pair[0].start + row * pair[0].row_stride
    cdef const char* right = pair[1].start + row * pair[1].row_stride
    cdef Py_ssize_t i, left_stride = pair[0].column_stride, right_stride = pair[1].column_stride
    if split == PY_SSIZE_T_MAX and left_stride == sizeof(kept):
        for i in range(count):
            out[i] = <real>(<const kept*>left)[columns[i]]
        return
    for i in range(count):
        if columns[i] < split:
            out[i] = <real>(<const kept*>(left + columns[i] * left_stride))[0]
        else:
            out[i] = <real>(<const kept*>(right + (columns[i] - split) * right_stride))[0]
