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
        for place, array in enumerate(self.arrays):
            quarter = &self.quarters[place // 2][place % 2]
            quarter.line_stride, quarter.entry_stride = array.strides
            if not array.size:
                continue
            if self.is_double:
                doubles = array
                quarter.start = <const char*>&doubles[0, 0]
            else:
                floats = array
                quarter.start = <const char*>&floats[0, 0]

    cdef void gather(
        self, Py_ssize_t line, const Py_ssize_t* entries, Py_ssize_t count, const Loops* loops,
        char* out,
    ) noexcept nogil:
        cdef const Quarter* pair = &self.quarters[line >= self.split][0]
        line -= self.split if line >= self.split else 0
        if self.is_double and loops.itemsize == 8:
            pick[double, double](pair, self.split, line, entries, count, <double*>out, 0)
        elif self.is_double:
            pick[float, double](pair, self.split, line, entries, count, <float*>out, 0)
        elif loops.itemsize == 8:
            pick[double, float](pair, self.split, line, entries, count, <double*>out, 0)
        else:
            pick[float, float](pair, self.split, line, entries, count, <float*>out, 0)

    def fill(
        self, const Py_ssize_t[::1] entries, const Py_ssize_t[::1] lines, real[:, :] out,
        const Py_ssize_t[::1] out_lines,
    ):
        """out[out_lines] = matrix[lines][:, entries]. The lines of `out` are contiguous."""
        cdef Py_ssize_t j
        with nogil:
            for j in range(lines.shape[0]):
                self.gather(
                    lines[j], &entries[0], entries.shape[0], loops_for(real is float),
                    <char*>&out[out_lines[j], 0],
                )

    def accumulate(
        self, const Py_ssize_t[::1] entries, const Py_ssize_t[::1] lines,
        const Py_ssize_t[::1] bounds, const double[:, :] coef, double[:, :, :] out,
    ):
        """out[s, k] += coef[k, j] * matrix[lines[j], entries], for each j in segment s."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef Py_ssize_t j, k, s, count = entries.shape[0]
        cdef char* line = allocate(count * loops.itemsize)
        with nogil:
            for s in range(bounds.shape[0] - 1):
                for j in range(bounds[s], bounds[s + 1]):
                    self.gather(lines[j], &entries[0], count, loops, line)
                    for k in range(coef.shape[0]):
                        if coef[k, j]:
                            loops.add_scaled(&out[s, k, 0], line, coef[k, j], count)
        release(line)

    def accumulate_across(
        self, const Py_ssize_t[::1] lines, const Py_ssize_t[::1] entries,
        const Py_ssize_t[::1] bounds, const double[:, ::1] coef, double[:, :, :] out,
    ):
        """out[s, k, i] += coef[k, j] * matrix[lines[i], entries[j]], for each j in segment s."""
        cdef Py_ssize_t i, k, s
        cdef int count, step = 1
        cdef double* line = <double*>allocate(entries.shape[0] * sizeof(double))
        with nogil:
            for i in range(lines.shape[0]):
                self.gather(lines[i], &entries[0], entries.shape[0], loops_for(False), <char*>line)
                for s in range(bounds.shape[0] - 1):
                    count = bounds[s + 1] - bounds[s]
                    for k in range(coef.shape[0] if count else 0):
                        out[s, k, i] += ddot(
                            &count, line + bounds[s], &step, <double*>&coef[k, bounds[s]], &step
                        )
        release(line)

    def accumulate_whole(
        self, const Py_ssize_t[::1] lines, const double[::1] coef, double[::1] out
    ):
        """out += coef @ matrix[lines], for a single array with contiguous lines."""
        cdef const Loops* loops = loops_for(not self.is_double)
        cdef const Quarter* whole = &self.quarters[0][0]
        cdef Py_ssize_t j
        with nogil:
            for j in range(lines.shape[0]):
                loops.add_scaled(
                    &out[0], whole.start + lines[j] * whole.line_stride, coef[j], out.shape[0]
                )


def survey_symmetry(
    const real[:, :] matrix, const Py_ssize_t[::1] rows, const double[::1] roots, double tolerance,
    Py_ssize_t start, Py_ssize_t stop,
):
    """Compare K = matrix[rows][:, rows] with its transpose, in K[start:stop, start:].

    Return the largest size met, and whether all agree to tolerance * roots[i] * roots[j].
    """
    cdef Py_ssize_t i, j, first = start, last
    cdef double above, below, largest = 0
    cdef bint differs = False
    with nogil:
        while first < rows.shape[0]:
            last = min(first + 32, rows.shape[0])  # so that the transposed reads stay in cache
            for i in range(start, stop):
                for j in range(first, last):
                    above = matrix[rows[i], rows[j]]
                    below = matrix[rows[j], rows[i]]
                    largest = max(largest, max(fabs(above), fabs(below)))
                    differs |= fabs(above - below) > tolerance * roots[i] * roots[j]
            first = last
    return largest, not differs


cdef void pick(
    const Quarter* pair, Py_ssize_t split, Py_ssize_t line, const Py_ssize_t* entries,
    Py_ssize_t count, real* out, kept _kind,
) noexcept nogil:
    cdef const char* left = pair[0].start + line * pair[0].line_stride
    cdef const char* right = pair[1].start + line * pair[1].line_stride
    cdef Py_ssize_t i, left_stride = pair[0].entry_stride, right_stride = pair[1].entry_stride
    if split == PY_SSIZE_T_MAX and left_stride == sizeof(kept):
        for i in range(count):
            out[i] = <real>(<const kept*>left)[entries[i]]
        return
    for i in range(count):
        if entries[i] < split:
            out[i] = <real>(<const kept*>(left + entries[i] * left_stride))[0]
        else:
            out[i] = <real>(<const kept*>(right + (entries[i] - split) * right_stride))[0]
