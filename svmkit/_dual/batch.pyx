"""Solves many plain problems in one call, where Python would take longer than SMO.

This is only the plain way to the optimum. A problem that needs more care, because it stalls or
nears the limits of float64, is left to the general solver.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy

import numpy as np

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._qp.variables cimport Variables
from svmkit._smo cimport WorkingSet

from svmkit._plan.dual import SHRINKS_FROM
from svmkit._qp.active_set import ActiveSet

cdef long STEPS_PER_VARIABLE = 8  # after which pair steps have stalled
cdef double CLEAR = 1e4  # the least that a goal may be beside the rounding
# Shrinking, in order of preference: the gaps from violation within which a variable stays in play,
# and how far the gap then falls. Shorter rounds would not repay copying their rows.
cdef double[2] REACH = [1, 0.2]
cdef double[2] FALL = [1000, 30]
cdef double PART_SHARE = 0.5  # of the variables, that may stay
# Variables for each step between two attempts to shrink.
cdef long VARIABLES_PER_STEP = 8


cdef class RunRows(KernelRows):
    """Blocks of the symmetric matrix [[left, cross], [cross', right]], one for each problem.

    `runs` has shape (n_problems, 4): where a problem's samples start in `left`, how many they are,
    and the same for `right`. No problem has more than `width`.
    """

    cdef const double[:, ::1] left, cross, right
    cdef const Py_ssize_t[:, ::1] runs
    cdef double[::1] own_diagonal
    cdef Py_ssize_t first, split, second, size  # where the runs start, and end in the block
    cdef char* beginning

    def __init__(self, left, cross, right, runs, Py_ssize_t width):
        self.own_diagonal = diagonal = np.zeros(width)
        super().__init__(np.arange(width), diagonal, False)
        self.left = left
        self.cross = cross
        self.right = right
        self.runs = runs
        self.reserve(width, [])
        self.beginning = self.spare

    cdef void take_up(self, Py_ssize_t problem) noexcept nogil:
        cdef Py_ssize_t i
        self.first = self.runs[problem, 0]
        self.split = self.runs[problem, 1]
        self.second = self.runs[problem, 2]
        self.size = self.split + self.runs[problem, 3]
        self.spare = self.beginning
        for i in range(self.size):
            self.table[i] = NULL
        for i in range(self.split):
            self.own_diagonal[i] = self.left[self.first + i, self.first + i]
        for i in range(self.size - self.split):
            self.own_diagonal[self.split + i] = self.right[self.second + i, self.second + i]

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


cdef class PartRows(KernelRows):
    """The block of the first `size` of the variables `chosen`, from the rows of a larger one."""

    cdef KernelRows whole
    cdef Py_ssize_t[::1] chosen
    cdef double[::1] own_diagonal
    cdef Py_ssize_t size
    cdef char* beginning

    def __init__(self, KernelRows whole, Py_ssize_t width, list recycled):
        self.whole = whole
        self.chosen = chosen = np.zeros(width, np.intp)
        self.own_diagonal = diagonal = np.zeros(width)
        super().__init__(chosen, diagonal, whole.loops.itemsize == 4)
        self.reserve(width, recycled)
        self.beginning = self.spare

    cdef void take_up(self, Py_ssize_t size) noexcept nogil:
        cdef Py_ssize_t i
        self.size = size
        self.length = (size * self.loops.itemsize + 63) // 64 * 64
        self.spare = self.beginning
        for i in range(size):
            self.table[i] = NULL
            self.own_diagonal[i] = self.whole.diagonal[self.chosen[i]]

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        self.loops.pick(self.whole.get(self.chosen[i]), &self.chosen[0], out, self.size)


cdef class Level:
    """A working set, which hands the variables that are near violation to a smaller one."""

    cdef Variables v
    cdef KernelRows kernel_rows
    cdef WorkingSet smo
    cdef double[:, ::1] table
    cdef Level part
    cdef PartRows part_rows
    cdef double[::1] distances
    cdef Py_ssize_t least

    def __init__(self, KernelRows kernel_rows, double epsilon, bint shrinks, list recycled):
        cdef Py_ssize_t width = kernel_rows.members.shape[0]
        self.table = table = np.zeros((4, width))
        self.kernel_rows = kernel_rows
        self.v = Variables(table, None, width, epsilon)
        self.smo = WorkingSet(self.v, kernel_rows, 0)
        self.least = SHRINKS_FROM
        if shrinks and width > self.least:
            self.part_rows = PartRows(kernel_rows, <Py_ssize_t>(PART_SHARE * width) + 1, recycled)
            self.part = Level(self.part_rows, epsilon, True, recycled)
            self.distances = np.empty(width)

    cdef long descend(self, double goal, double leeway, double* effort) noexcept nogil:
        """Return the steps. Each lowers `effort` by the variables that it looks at."""
        cdef Py_ssize_t n = self.v.size
        cdef bint shrinks = self.part is not None and n > self.least
        cdef long limit, taken, steps = 0
        self.smo.reset()
        self.smo.leeway = leeway
        while effort[0] > 0:
            limit = n // VARIABLES_PER_STEP if shrinks else <long>(effort[0] / n) + 1
            taken = self.smo.descend(goal, limit)
            effort[0] -= <double>taken * n
            steps += taken
            if taken < limit or not shrinks:
                break
            while (taken := self.shrink(goal, leeway, steps, effort)):
                steps += taken
        return steps

    cdef long shrink(self, double goal, double leeway, long most, double* effort) noexcept nogil:
        """Improve those near violation, if they are few enough, and return the steps.

        Each of them costs about a step, so they must be no more than the `most` steps so far.
        """
        cdef Py_ssize_t i, k, row, rule, count, n = self.v.size
        cdef double change, gap = self.v.find_gap()
        cdef long steps
        if gap <= goal or effort[0] <= 0:
            return 0
        self.v.find_distances(&self.distances[0])
        for rule in range(2):
            count = 0
            for i in range(n):
                count += self.distances[i] < REACH[rule] * gap
            if count < PART_SHARE * n and count <= most:
                break
        else:
            return 0
        count = self.part.v.split = 0
        for i in range(n):
            if self.distances[i] < REACH[rule] * gap:
                self.part_rows.chosen[count] = i
                for row in range(4):
                    self.part.table[row, count] = self.table[row, i]
                self.part.v.split += i < self.v.split
                count += 1
        self.part.v.size = count
        self.part_rows.take_up(count)
        steps = self.part.descend(max(goal, gap / FALL[rule]), leeway, effort)
        for k in range(count):
            i = self.part_rows.chosen[k]
            change = self.part.v.b[k] - self.v.b[i]
            self.v.b[i] = self.part.v.b[k]
            self.follow(i, change)
        return steps

    cdef void follow(self, Py_ssize_t i, double change) noexcept nogil:
        """Bring the gradient up to date with a change of variable i."""
        if change:
            self.kernel_rows.loops.add_scaled(
                self.v.f, self.kernel_rows.get(i), -change, self.v.size
            )


cdef class Batch:
    """Problems on the same kernel rows; or with `RunRows`, each on its own block.

    Each kernel value is off by up to `noise[problem]` roundoffs. It is for the caller to judge
    whether float32 values were precise enough. `recycled` is that of `Workers`.
    """

    cdef Level level
    cdef RunRows runs
    cdef const double[::1] noise

    def __init__(self, kernel_rows, noise, epsilon=0, shrinks=False, recycled=None):
        self.level = Level(kernel_rows, epsilon, shrinks, [] if recycled is None else recycled)
        self.runs = kernel_rows if isinstance(kernel_rows, RunRows) else None
        self.noise = noise

    def solve(
        self, const double[:, ::1] target, const double[:, ::1] lower, const double[:, ::1] upper,
        const double[:, ::1] start, bint fixes_both_sums, const double[::1] goal,
        const double[::1] aim, const double[:, ::1] known=None, double leeway=0,
    ):
        """Minimise b'Kb / 2 - target'b + epsilon |b| within the bounds, with the sum of `start`.

        The arrays have shape (n_problems, width), and are zero beyond a problem's samples. With
        `fixes_both_sums` each run keeps its own sum. Steps go on to a gap of `aim`, and a problem
        whose `goal` is NaN is skipped. If some coefficients near the start are `known`, `target`
        is the gradient at those. `leeway` is that of `WorkingSet`, as a share of `aim`.

        Return beta, the gradient, and a row each of the gaps, the steps and both runs' thresholds.
        A gap is NaN if rounding comes near the goal.
        """
        cdef Py_ssize_t p, i, count = target.shape[0]
        results = np.zeros((2, count, target.shape[1])), np.zeros((4, count))
        cdef double[:, :, ::1] out = results[0]
        cdef double[:, ::1] summary = results[1]
        cdef Variables v = self.level.v
        cdef size_t size
        with nogil:
            for p in range(count):
                summary[0, p] = NAN
                if not goal[p] > 0:
                    continue
                if self.runs is not None:
                    self.runs.take_up(p)
                    v.size = self.runs.size
                    v.split = self.runs.split if fixes_both_sums else v.size
                size = 8 * v.size
                memcpy(v.b, &start[p, 0], size)
                memcpy(v.f, &target[p, 0], size)
                memcpy(&self.level.table[2, 0], &lower[p, 0], size)
                memcpy(&self.level.table[3, 0], &upper[p, 0], size)
                for i in range(v.size):
                    self.level.follow(i, v.b[i] if known is None else v.b[i] - known[p, i])
                summary[1, p] = self.minimise(
                    v, goal[p], aim[p], leeway, self.noise[p], &summary[0, p]
                )
                summary[2, p] = v.find_threshold(0)
                summary[3, p] = v.find_threshold(1) if fixes_both_sums else summary[2, p]
                memcpy(&out[0, p, 0], v.b, size)
                memcpy(&out[1, p, 0], v.f, size)
        return *results[0], results[1]

    cdef long minimise(
        self, Variables v, double goal, double aim, double leeway, double noise, double* gap
    ) noexcept nogil:
        """Return the steps, and set the gap unless rounding comes near the goal."""
        cdef Py_ssize_t i, n = v.size
        cdef long steps, limit = STEPS_PER_VARIABLE * n + 100
        cdef double size = 0, effort = <double>limit * n
        cdef bint is_float64 = self.level.kernel_rows.loops.itemsize == 8
        aim = max(aim, 16 * DBL_EPSILON)
        steps = self.level.descend(aim, leeway * aim, &effort)
        for i in range(n):
            size += v.b[i] * v.b[i]
        aim = max(aim, 4 * DBL_EPSILON * noise * sqrt(size))
        if is_float64 and v.find_gap() > aim and CLEAR * DBL_EPSILON * noise * sqrt(size) < goal:
            with gil:
                steps += ActiveSet(v, self.level.kernel_rows).take_steps(aim, limit, 1e8)[0]
        size = 0
        for i in range(n):
            size += fabs(v.b[i])
        if CLEAR * DBL_EPSILON * noise * size < goal:
            gap[0] = v.find_gap()
        return steps
