"""Solves many small problems in one call, where Python would take longer than SMO.

This is only the plain way to the optimum, in float64. A problem that needs more care, because it
stalls or nears the limits of float64, is left to the general solver.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy

import numpy as np

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._qp.variables cimport Variables
from svmkit._smo cimport WorkingSet

from svmkit._qp.active_set import ActiveSet

cdef long STEPS_PER_VARIABLE = 8  # after which pair steps have stalled
cdef double CLEAR = 1e4  # the least that a goal may be beside the rounding


cdef class RunRows(KernelRows):
    """The block of a run of samples of `left` and a run of `right`. `cross` is between those."""

    cdef const double[:, ::1] left, cross, right
    cdef Py_ssize_t first, split, second, size  # where the runs start, and end in the block
    cdef char* beginning

    def __init__(self, left, cross, right, diagonal):
        super().__init__(np.arange(len(diagonal)), diagonal, False)
        self.left = left
        self.cross = cross
        self.right = right
        self.reserve(len(diagonal), [])
        self.beginning = self.spare

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        cdef double* row = <double*>out
        cdef Py_ssize_t k, split = self.split, rest = self.size - self.split
        if i < split:
            memcpy(row, &self.left[self.first + i, self.first], 8 * split)
            memcpy(row + split, &self.cross[self.first + i, self.second], 8 * rest)
        else:
            for k in range(split):
                row[k] = self.cross[self.first + k, self.second + i - split]
            memcpy(row + split, &self.right[self.second + i - split, self.second], 8 * rest)


cdef class Batch:
    """Problems on parts of the symmetric matrix [[left, cross], [cross', right]].

    `runs` has shape (n_problems, 4): where a problem's samples start in `left`, how many they are,
    and the same for `right`. Each kernel value is off by up to `noise[problem]` roundoffs.
    """

    cdef RunRows kernel_rows
    cdef Variables v
    cdef WorkingSet smo
    cdef double[:, ::1] table
    cdef double[::1] diagonal
    cdef const double[::1] noise
    cdef const Py_ssize_t[:, ::1] runs

    def __init__(self, left, cross, right, runs, noise, Py_ssize_t width):
        table = np.zeros((4, width))
        diagonal = np.zeros(width)
        self.table = table
        self.diagonal = diagonal
        self.runs = runs
        self.noise = noise
        self.kernel_rows = RunRows(left, cross, right, diagonal)
        self.v = Variables(table, None, width, 0)
        self.smo = WorkingSet(self.v, self.kernel_rows, 0)

    def solve(
        self, const double[:, ::1] target, const double[:, ::1] lower, const double[:, ::1] upper,
        const double[:, ::1] start, bint fixes_both_sums, const double[::1] goal,
        const double[::1] aim,
    ):
        """Minimise b'Kb / 2 - target'b within the bounds, with the sum that `start` has.

        The arrays have shape (n_problems, width), and are zero beyond a problem's samples. With
        `fixes_both_sums` each run keeps its own sum. Steps go on to a gap of `aim`, and a problem
        whose `goal` is NaN is skipped.

        Return beta, the gradient, and a row each of the gaps, the steps and both runs' thresholds.
        A gap is NaN if rounding comes near the goal.
        """
        cdef Py_ssize_t p, i, count = target.shape[0]
        results = np.zeros((2, count, target.shape[1])), np.zeros((4, count))
        cdef double[:, :, ::1] out = results[0]
        cdef double[:, ::1] summary = results[1]
        cdef double* floor = &self.table[2, 0]
        cdef double* ceiling = &self.table[3, 0]
        cdef size_t size
        with nogil:
            for p in range(count):
                summary[0, p] = NAN
                if not goal[p] > 0:
                    continue
                self.take_up(p, fixes_both_sums)
                size = 8 * self.v.size
                memcpy(self.v.b, &start[p, 0], size)
                memcpy(self.v.f, &target[p, 0], size)
                memcpy(floor, &lower[p, 0], size)
                memcpy(ceiling, &upper[p, 0], size)
                for i in range(self.v.size):
                    if self.v.b[i]:
                        self.kernel_rows.loops.add_scaled(
                            self.v.f, self.kernel_rows.get(i), -self.v.b[i], self.v.size
                        )
                summary[1, p] = self.minimise(goal[p], aim[p], self.noise[p], &summary[0, p])
                summary[2, p] = self.v.find_threshold(0)
                summary[3, p] = self.v.find_threshold(1) if fixes_both_sums else summary[2, p]
                memcpy(&out[0, p, 0], self.v.b, size)
                memcpy(&out[1, p, 0], self.v.f, size)
        return *results[0], results[1]

    cdef void take_up(self, Py_ssize_t p, bint fixes_both_sums) noexcept nogil:
        cdef Py_ssize_t i, first = self.runs[p, 0], split = self.runs[p, 1]
        cdef Py_ssize_t second = self.runs[p, 2], size = split + self.runs[p, 3]
        self.kernel_rows.first = first
        self.kernel_rows.second = second
        self.kernel_rows.split = split
        self.kernel_rows.size = self.v.size = size
        self.kernel_rows.spare = self.kernel_rows.beginning
        self.v.split = split if fixes_both_sums else size
        for i in range(size):
            self.kernel_rows.table[i] = NULL
        for i in range(split):
            self.diagonal[i] = self.kernel_rows.left[first + i, first + i]
        for i in range(size - split):
            self.diagonal[split + i] = self.kernel_rows.right[second + i, second + i]

    cdef long minimise(self, double goal, double aim, double noise, double* gap) noexcept nogil:
        """Return the steps, and set the gap unless rounding comes near the goal."""
        cdef Py_ssize_t i, n = self.v.size
        cdef long steps, limit = STEPS_PER_VARIABLE * n + 100
        cdef double size = 0
        aim = max(aim, 16 * DBL_EPSILON)
        self.smo.reset()
        steps = self.smo.descend(aim, limit)
        for i in range(n):
            size += self.v.b[i] * self.v.b[i]
        aim = max(aim, 4 * DBL_EPSILON * noise * sqrt(size))
        if self.v.find_gap() > aim and CLEAR * DBL_EPSILON * noise * sqrt(size) < goal:
            with gil:
                steps += ActiveSet(self.v, self.kernel_rows).take_steps(aim, limit, 1e8)[0]
        size = 0
        for i in range(n):
            size += fabs(self.v.b[i])
        if CLEAR * DBL_EPSILON * noise * size < goal:
            gap[0] = self.v.find_gap()
        return steps
