"""An active-set method for the working sets on which pair steps stall.

SMO needs steps in proportion to C and to the kernel's condition number. Here each step moves all
the *members* (the free variables) to their joint optimum, or until one meets a bound and leaves;
then the worst violator joins. The count of steps hardly depends on C.

Each group's sum is kept by its *anchor*, a member that absorbs the moves of the others. The
Hessian of the others is held as R'R, and R is updated as they come and go. Without
`keeps_sums` there are no anchors, and the problem is a lasso.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, hypot, sqrt
from libc.string cimport memmove, memset
from scipy.linalg.cython_blas cimport dtrsv

import numpy as np

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._qp.variables cimport (
    Variables,
    fall_limit,
    fall_offset,
    rise_limit,
    rise_offset,
)


cdef class ActiveSet:
    """Newton steps, on float64 kernel rows. Discard it once anything else moves the variables."""

    cdef KernelRows kernel_rows
    cdef Variables v
    cdef int count, capacity
    cdef bint at_face_optimum, keeps_sums
    cdef Py_ssize_t[2] anchors
    cdef Py_ssize_t[::1] members
    cdef double[:, ::1] factor  # factor[k] is column k of R
    cdef double[::1] direction, change, cosines, sines
    # For members, by variable: the interval on which the objective is smooth, and its slope there.
    cdef double[::1] bottom, top, offset
    cdef unsigned char[::1] is_member

    def __init__(self, Variables variables, KernelRows kernel_rows, bint keeps_sums=True):
        self.v = variables
        self.kernel_rows = kernel_rows
        self.keeps_sums = keeps_sums
        self.capacity = self.v.size
        self.anchors[:] = [-1, -1]
        self.at_face_optimum = True
        self.members = np.empty(self.capacity + 2, np.intp)
        self.factor = np.empty((self.capacity, self.capacity))
        self.direction = np.empty(self.capacity + 2)
        self.change = np.empty(self.capacity + 2)
        self.cosines = np.empty(self.capacity + 2)
        self.sines = np.empty(self.capacity + 2)
        self.bottom = np.empty(self.capacity + 2)
        self.top = np.empty(self.capacity + 2)
        self.offset = np.empty(self.capacity + 2)
        self.is_member = np.zeros(self.capacity, np.uint8)

    def take_steps(self, double goal, long limit, double effort):
        """Step until the gap is at most `goal`, or for `limit` steps or `effort` operations.

        Return the steps and the gap.
        """
        cdef long steps = 0
        cdef double gap
        with nogil:
            gap = self.gap()
            while gap > goal and steps < limit and effort > 0:
                if self.at_face_optimum or not self.count:
                    self.admit_worst()
                self.newton_step()
                steps += 1
                effort -= (self.count + 20.0) * (self.v.size + 2 * self.count)
                gap = self.gap()
        return steps, gap

    cdef double gap(self) noexcept nogil:
        cdef double high, low
        if self.keeps_sums:
            return self.v.find_gap()
        self.v.find_extremes(0, &high, &low)
        return max(high, -low)

    cdef inline int group_of(self, Py_ssize_t i) noexcept nogil:
        return i >= self.v.split

    cdef inline const double* kernel_row(self, Py_ssize_t i) noexcept nogil:
        return <const double*>self.kernel_rows.get(i)

    cdef inline double residual(self, Py_ssize_t i) noexcept nogil:
        return (self.v.f[i] + self.offset[i]) - self.level(self.group_of(i))

    cdef inline double level(self, int group) noexcept nogil:
        cdef Py_ssize_t anchor = self.anchors[group]
        return self.v.f[anchor] + self.offset[anchor] if self.keeps_sums else 0

    cdef void enrol(self, Py_ssize_t i, bint rising) noexcept nogil:
        self.is_member[i] = True
        self.offset[i] = rise_offset(self.v, i) if rising else fall_offset(self.v, i)
        self.top[i] = rise_limit(self.v, i)
        self.bottom[i] = fall_limit(self.v, i)
        if self.v.epsilon and self.v.b[i] == 0:
            if rising:
                self.bottom[i] = 0
            else:
                self.top[i] = 0

    cdef void admit_worst(self) noexcept nogil:
        """Add the worst violator, unless the members' own drift is worse."""
        cdef double worst = 0, high, low, level, above, below
        cdef Py_ssize_t i, k, chosen = -1
        cdef bint rising = False
        cdef int g
        for k in range(self.count):
            worst = max(worst, fabs(self.residual(self.members[k])))
        for g in range(2):
            if self.keeps_sums and self.anchors[g] < 0:
                self.v.find_extremes(g, &high, &low)
                if not high > low:
                    continue
                i = self.v.boundary(g)
                while self.v.f[i] + fall_offset(self.v, i) != low:
                    i += 1
                self.anchors[g] = i
                self.enrol(i, False)
            level = self.level(g)
            for i in range(self.v.boundary(g), self.v.boundary(g + 1)):
                above = self.v.f[i] + rise_offset(self.v, i) - level
                below = level - (self.v.f[i] + fall_offset(self.v, i))
                if max(above, below) > worst and not self.is_member[i]:
                    worst = max(above, below)
                    chosen = i
                    rising = above > below
        if chosen >= 0:
            self.enrol(chosen, rising)
            self.append(chosen)

    cdef void append(self, Py_ssize_t j) noexcept nogil:
        cdef Py_ssize_t k, i, other, anchor = self.anchors[self.group_of(j)]
        cdef const double* own = self.kernel_row(j)
        cdef const double* anchored
        cdef double* column = &self.factor[self.count, 0]
        cdef double pivot = own[j], size = fabs(own[j])
        for k in range(self.count):
            column[k] = own[self.members[k]]
        if self.keeps_sums:
            anchored = self.kernel_row(anchor)
            pivot = (own[j] - own[anchor]) + (anchored[anchor] - anchored[j])
            size += fabs(anchored[anchor])
            for k in range(self.count):
                i = self.members[k]
                other = self.anchors[self.group_of(i)]
                column[k] = (own[i] - anchored[i]) - (own[other] - anchored[other])
        self.solve(column, "T")
        for k in range(self.count):
            pivot -= column[k] * column[k]
        # With no curvature, or a negative one, the next step runs to a bound.
        column[self.count] = sqrt(max(pivot, 4 * DBL_EPSILON * size + 1e-100))
        self.members[self.count] = j
        self.count += 1

    cdef void solve(self, double* vector, char* form) noexcept nogil:
        cdef int step = 1
        if self.count:
            dtrsv("U", form, "N", &self.count, &self.factor[0, 0], &self.capacity, vector, &step)

    cdef void newton_step(self) noexcept nogil:
        cdef double* d = &self.direction[0]
        cdef double* b = self.v.b
        cdef Py_ssize_t k, i, moving = self.count, blocker = -1
        cdef double slope = 0, curvature = 0, size, room, largest = 0
        cdef int g
        self.at_face_optimum = True
        for k in range(self.count):
            d[k] = self.residual(self.members[k])
        self.solve(d, "T")
        self.solve(d, "N")
        for k in range(self.count):
            largest = max(largest, fabs(d[k]))
        for k in range(self.count):
            d[k] /= largest
            slope += d[k] * self.residual(self.members[k])
        if not 0 < slope < INFINITY:
            return
        for g in range(2):
            if self.anchors[g] >= 0:
                self.members[moving] = self.anchors[g]
                d[moving] = 0
                for k in range(self.count):
                    d[moving] -= d[k] if self.group_of(self.members[k]) == g else 0
                moving += 1
        memset(&self.change[0], 0, self.v.size * sizeof(double))
        for k in range(moving):
            self.kernel_rows.loops.add_scaled(
                &self.change[0], self.kernel_row(self.members[k]), d[k], self.v.size
            )
        for k in range(moving):
            curvature += d[k] * self.change[self.members[k]]
        size = slope / curvature if curvature > 0 else INFINITY
        for k in range(moving):
            i = self.members[k]
            room = ((self.top[i] if d[k] > 0 else self.bottom[i]) - b[i]) / d[k]
            if d[k] and room <= size and room < INFINITY:
                size = room
                blocker = k
        if size == INFINITY:  # rounding has hidden the curvature, and no bound is in the way
            return
        for k in range(moving):
            i = self.members[k]
            b[i] = min(max(b[i] + size * d[k], self.bottom[i]), self.top[i])
        self.kernel_rows.loops.add_scaled(self.v.f, &self.change[0], -size, self.v.size)
        if blocker >= 0:
            i = self.members[blocker]
            b[i] = self.top[i] if d[blocker] > 0 else self.bottom[i]
            self.is_member[i] = False
            self.at_face_optimum = False
            if blocker < self.count:
                self.drop(blocker)
            else:
                self.replace_anchor(self.group_of(i))

    cdef void replace_anchor(self, int g) noexcept nogil:
        """Make the group's first member its anchor. R stays triangular under that change."""
        cdef Py_ssize_t k, r, first = 0
        while first < self.count and self.group_of(self.members[first]) != g:
            first += 1
        if first == self.count:
            self.anchors[g] = -1
            return
        self.anchors[g] = self.members[first]
        for k in range(first + 1, self.count):
            if self.group_of(self.members[k]) == g:
                for r in range(first + 1):
                    self.factor[k, r] -= self.factor[first, r]
        self.drop(first)

    cdef void drop(self, Py_ssize_t position) noexcept nogil:
        """Delete a column of R, and rotate the later ones back to triangular form."""
        cdef Py_ssize_t k, r
        cdef double* column
        cdef double upper, length
        self.count -= 1
        for k in range(position, self.count):
            self.members[k] = self.members[k + 1]
            column = &self.factor[k, 0]
            memmove(column, &self.factor[k + 1, 0], (k + 2) * sizeof(double))
            for r in range(position, k):
                upper = self.cosines[r] * column[r] + self.sines[r] * column[r + 1]
                column[r + 1] = self.cosines[r] * column[r + 1] - self.sines[r] * column[r]
                column[r] = upper
            length = hypot(column[k], column[k + 1])
            self.cosines[k] = column[k] / length
            self.sines[k] = column[k + 1] / length
            column[k] = length
