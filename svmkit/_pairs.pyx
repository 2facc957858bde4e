"""Solves many small pairs of classes in one call, where Python would take longer than SMO.

This is only the plain way to the optimum, in float64. A pair that needs more care, because it
stalls, nears the limits of float64 or has no clear margin, is left to the general solver.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, sqrt
from libc.string cimport memcpy

import numpy as np

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._qp.variables cimport Variables
from svmkit._smo cimport WorkingSet

from svmkit._qp.active_set import ActiveSet

cdef long STEPS_PER_ROW = 8
# The least that `tol` may be beside the rounding, and nu's margin beside the kernel's values.
cdef double CLEAR = 1e4, LEAST_MARGIN = 1e-4


cdef class PairLines(KernelRows):
    """The block of two classes, from each one's own block and from that between them."""

    cdef const double[:, ::1] squares, cross
    cdef Py_ssize_t first, split, second, size, column  # where the classes start, and their sizes
    cdef char* beginning

    def __init__(self, squares, diagonal):
        super().__init__(np.arange(len(diagonal)), diagonal, False)
        self.squares = squares
        self.reserve(len(diagonal), [])
        self.beginning = self.spare

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        cdef double* line = <double*>out
        cdef Py_ssize_t k, split = self.split, rest = self.size - self.split
        if i < split:
            memcpy(line, &self.squares[self.first + i, 0], 8 * split)
            memcpy(line + split, &self.cross[i, self.column], 8 * rest)
        else:
            for k in range(split):
                line[k] = self.cross[k, self.column + i - split]
            memcpy(line + split, &self.squares[self.second + i - split, 0], 8 * rest)


cdef class PairSolver:
    """C-SVC, or with `nu` nu-SVC, on rows that are sorted by class and divide at `bounds`.

    Line r of `squares` is row r's kernel values with its own class. `folds` may be empty.
    """

    cdef PairLines lines
    cdef Variables v
    cdef WorkingSet smo
    cdef double[:, ::1] table
    cdef double[::1] diagonal, weights, signs
    cdef const double[::1] all_weights, noise_scale
    cdef const Py_ssize_t[::1] bounds, folds
    cdef double C, nu, tol, polish, noise
    cdef Py_ssize_t n_folds, polish_up_to
    cdef long steps

    def __init__(
        self, squares, bounds, weights, noise_scale, folds, Py_ssize_t n_folds, double C, double nu,
        double tol, double polish, Py_ssize_t polish_up_to,
    ):
        capacity = 2 * squares.shape[1]
        table = np.zeros((4, capacity))
        diagonal = np.zeros(capacity)
        self.table = table
        self.diagonal = diagonal
        self.weights, self.signs = np.empty((2, capacity))
        self.bounds = bounds
        self.all_weights = weights
        self.noise_scale = noise_scale
        self.folds = folds
        self.n_folds = n_folds
        self.polish_up_to = polish_up_to
        self.C = C
        self.nu = nu
        self.tol = tol
        self.polish = polish
        self.lines = PairLines(squares, diagonal)
        self.v = Variables(table, None, capacity, 0)
        self.smo = WorkingSet(self.v, self.lines, 0)

    def solve(self, Py_ssize_t own, Py_ssize_t start, Py_ssize_t stop, cross):
        """Pair class `own` with the classes start to stop, given the kernel `cross` between them.

        Return each pair's intercept, gap (NaN if it is left), objective and steps; and then the
        coefficients and held-out margins of the own rows, by pair, and of the other rows.
        """
        results = (
            np.empty((4, stop - start)),
            np.empty((2, stop - start, cross.shape[0])),
            np.empty((2, cross.shape[1])),
        )
        cdef double[:, ::1] accounts = results[0], others = results[2]
        cdef double[:, :, ::1] owns = results[1]
        cdef double[:, ::1] out = np.empty((2, self.table.shape[1]))
        cdef Py_ssize_t pair, line, split = cross.shape[0]
        self.lines.cross = cross
        with nogil:
            for pair in range(stop - start):
                self.take_up(own, start + pair, self.bounds[start + pair] - self.bounds[start])
                self.fit(&accounts[0, pair], stop - start, &out[0, 0], &out[1, 0])
                for line in range(2):
                    memcpy(&owns[line, pair, 0], &out[line, 0], 8 * split)
                    memcpy(
                        &others[line, self.lines.column], &out[line, split],
                        8 * (self.v.size - split),
                    )
        return results

    cdef void take_up(self, Py_ssize_t own, Py_ssize_t other, Py_ssize_t column) noexcept nogil:
        cdef Py_ssize_t i, split = self.bounds[own + 1] - self.bounds[own]
        self.lines.first = self.bounds[own]
        self.lines.second = self.bounds[other]
        self.lines.split = split
        self.lines.column = column
        self.lines.spare = self.lines.beginning
        self.lines.size = self.v.size = split + self.bounds[other + 1] - self.bounds[other]
        self.noise = self.steps = 0
        for i in range(self.v.size):
            self.lines.table[i] = NULL
            self.diagonal[i] = self.lines.squares[self.row(i), i if i < split else i - split]
            self.weights[i] = self.all_weights[self.row(i)]
            self.signs[i] = 1 if i < split else -1
            self.noise = max(self.noise, self.noise_scale[self.row(i)] ** 2)

    cdef inline Py_ssize_t row(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t split = self.lines.split
        return self.lines.first + i if i < split else self.lines.second + i - split

    cdef void fit(
        self, double* account, Py_ssize_t stride, double* coef, double* margins
    ) noexcept nogil:
        cdef Py_ssize_t i, n = self.v.size
        cdef double unit = 1, objective = 0, gap = NAN
        cdef double polish = self.polish if n <= self.polish_up_to else 1
        self.begin(self.C, -1)
        if self.nu:
            unit = self.solve_nu()
        if unit > 0:
            gap = self.minimise(self.tol * min(1, unit), polish)
        if unit > 0 and self.nu:
            unit = self.margin()
        if not (unit > 0 and gap <= self.tol * min(1, unit)):
            account[stride] = NAN
            return
        for i in range(n):
            coef[i] = self.v.b[i] / unit
            objective -= self.v.b[i] * (self.v.f[i] + (0 if self.nu else self.signs[i])) / 2
        account[0] = self.v.find_threshold(0) / unit + (1 if self.nu else 0)
        account[stride] = gap
        account[2 * stride] = objective / unit / unit
        account[3 * stride] = self.steps
        for i in range(n):
            margins[i] = (0 if self.nu else self.signs[i]) - self.v.f[i] / unit + account[0]
        if self.folds.shape[0] and self.n_folds <= self.lines.split <= n - self.n_folds:
            if not self.hold_out(self.C / unit, margins):
                account[stride] = NAN

    cdef bint hold_out(self, double C, double* margins) noexcept nogil:
        """Give each row its margin from the fold that lacks it. Return whether all converged."""
        cdef Py_ssize_t i, fold
        cdef double intercept
        for fold in range(self.n_folds):
            self.begin(C, fold)
            if not self.minimise(self.tol, 1) <= self.tol:
                return False
            intercept = self.v.find_threshold(0)
            for i in range(self.v.size):
                if self.folds[self.row(i)] == fold:
                    margins[i] = self.signs[i] - self.v.f[i] + intercept
        return True

    cdef void begin(self, double C, Py_ssize_t fold) noexcept nogil:
        """State C-SVC at zero, without the rows of `fold`."""
        cdef Py_ssize_t i
        cdef double box
        self.v.split = self.v.size
        for i in range(self.v.size):
            box = self.signs[i] * (C * self.weights[i])
            box = 0 if fold >= 0 and self.folds[self.row(i)] == fold else box
            self.v.b[i] = 0
            self.v.f[i] = self.signs[i]
            self.table[2, i] = min(box, 0)
            self.table[3, i] = max(box, 0)

    cdef double solve_nu(self) noexcept nogil:
        """Restate it as nu-SVC, and solve that roughly. Return the margin, or 0 if unclear."""
        cdef Py_ssize_t i, n = self.v.size
        cdef double total = 0, size
        cdef double[2] left
        self.v.split = self.lines.split
        for i in range(n):
            total += self.weights[i]
        left[0] = left[1] = self.nu * total / 2
        for i in range(n):
            size = left[i >= self.v.split]
            size = self.weights[i] if size + 1e-13 * total >= self.weights[i] else size
            size = size if size > 1e-13 * total else 0
            self.v.b[i] = self.signs[i] * size
            self.v.f[i] = 0
            left[i >= self.v.split] -= size
        for i in range(n):
            if self.v.b[i]:
                self.lines.loops.add_scaled(self.v.f, self.lines.get(i), -self.v.b[i], n)
        self.minimise(self.tol, 1)
        self.minimise(self.tol * min(1, max(self.margin(), LEAST_MARGIN)), 1)
        return 0.9 * self.margin() if self.margin() > LEAST_MARGIN * self.noise * total / n else 0

    cdef inline double margin(self) noexcept nogil:
        return (self.v.find_threshold(1) - self.v.find_threshold(0)) / 2

    cdef double minimise(self, double goal, double polish) noexcept nogil:
        """Aim at `polish` times the goal. Return the gap, or NaN if rounding comes near it."""
        cdef Py_ssize_t i, n = self.v.size
        cdef long limit = STEPS_PER_ROW * n + 100
        cdef double size = 0, aim = max(polish * goal, 16 * DBL_EPSILON)
        self.smo.reset()
        self.steps += self.smo.descend(aim, limit)
        for i in range(n):
            size += self.v.b[i] * self.v.b[i]
        aim = max(aim, 4 * DBL_EPSILON * self.noise * sqrt(size))
        if self.v.find_gap() > aim and CLEAR * DBL_EPSILON * self.noise * sqrt(size) < goal:
            with gil:
                self.steps += ActiveSet(self.v, self.lines).take_steps(aim, limit, 1e8)[0]
        size = 0
        for i in range(n):
            size += fabs(self.v.b[i])
        return self.v.find_gap() if CLEAR * DBL_EPSILON * self.noise * size < goal else NAN
