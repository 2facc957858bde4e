"""Sequential minimal optimisation on one working set.

The problem is stated in `_qp/variables.pyx`. Each step raises the variable with the highest
gradient and lowers the partner that gains most by a second-order estimate (WSS2: Fan, Chen and Lin,
2005). Steps run on a copy of the gradient in the kernel's precision; after each sweep the float64
gradient is brought up to date from the net change.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport INDEX_BITS, Candidates, load, store
from svmkit._qp.variables cimport (
    Variables,
    fall_limit,
    fall_offset,
    rise_limit,
    rise_offset,
)

# A sweep ends at this share of its first gap, before rounding in its gradient matters.
cdef double SWEEP_GAIN = 1e-3
# The share of the best step by which a step goes past it, if its two samples are alike. That saves
# a fifth of the steps. Unlike samples go less far, since few later steps will pull them back: their
# kernel value, as a share of the diagonal, counts with this much added. Sets of up to so many
# variables step exactly, so that simple problems get round answers.
cdef double OVER_RELAXATION = 0.6
cdef double LEAST_COUPLING = 0.1
cdef Py_ssize_t EXACT_STEPS_UP_TO = 400
# Variables, from which the rows that are in use come from memory and not from a cache.
cdef Py_ssize_t TOUCHED_FROM = 2048


cdef class WorkingSet:
    """Variables, with the rows of their square kernel block.

    A sweep whose own gradient is within `leeway` of the truth keeps it, and reads no row again.
    `squared_rounding` adds up the squares of those errors.
    """

    def __init__(self, Variables variables, KernelRows kernel_rows, double leeway):
        cdef Py_ssize_t n = variables.size, itemsize = kernel_rows.loops.itemsize
        cdef Py_ssize_t padded = n // 16 * 16 + 16  # starts each array on a cache line
        cdef int group
        if n > 1 << INDEX_BITS:
            raise ValueError(f"A working set holds at most {1 << INDEX_BITS} variables, not {n}.")
        self.variables = variables
        self.kernel_rows = kernel_rows
        self.loops = kernel_rows.loops
        self.leeway = leeway
        self.beta_before = <double*>allocate(n * sizeof(double))
        self.scratch = allocate(4 * padded * itemsize)
        for group in range(2):
            self.groups[group].gradient = self.scratch
            self.groups[group].rise = self.scratch + padded * itemsize
            self.groups[group].fall = self.scratch + 2 * padded * itemsize
            self.groups[group].diagonal = self.scratch + 3 * padded * itemsize
        self.reset()

    def __dealloc__(self):
        release(self.beta_before)
        release(self.scratch)

    def take_steps(self, double goal, long limit, double effort):
        """Step until the gap is at most `goal`, or for `limit` steps or `effort` operations.

        Return the steps and the gap.
        """
        cdef long steps
        limit = min(limit, <long>(effort / (2 * self.variables.size + 64)) + 1)
        with nogil:
            steps = self.descend(goal, limit)
        return steps, self.variables.find_gap()

    cdef void reset(self) noexcept nogil:
        """Take up the variables and kernel rows as they are now, and no larger than at first."""
        cdef Py_ssize_t i
        self.largest = 0
        self.relaxation = OVER_RELAXATION if self.variables.size > EXACT_STEPS_UP_TO else 0
        for i in range(self.variables.size):
            store(self.loops, <void*>self.groups[0].diagonal, i, self.kernel_rows.diagonal[i])
        for i in range(2):
            self.groups[i].start = self.variables.boundary(i)
            self.groups[i].stop = self.variables.boundary(i + 1)

    cdef long descend(self, double goal, long limit) noexcept nogil:
        cdef long steps = 0, taken = 1
        cdef double rounding, gap = self.variables.find_gap()
        while gap > goal and steps < limit and taken:
            self.begin_sweep()
            # Aim a little past the goal: the sweep sees a rounded gradient.
            taken = self.sweep(max(0.99 * goal, SWEEP_GAIN * gap), limit - steps)
            rounding = max(gap, self.largest) * sqrt(taken) * self.loops.roundoff
            self.end_sweep(rounding < self.leeway)
            self.squared_rounding += rounding * rounding if rounding < self.leeway else 0
            steps += taken
            gap = self.variables.find_gap()
        return steps

    cdef void begin_sweep(self) noexcept nogil:
        """Copy the gradient, centred so that its rounding is small beside the gap."""
        cdef Candidates* group
        cdef double high, low
        cdef Py_ssize_t i
        cdef int g
        memcpy(self.beta_before, self.variables.b, self.variables.size * sizeof(double))
        for g in range(2):
            group = &self.groups[g]
            self.variables.find_extremes(g, &high, &low)
            if high == -INFINITY or low == INFINITY:  # nothing in this group can move
                group.stop = group.start
                group.high = -INFINITY
                group.low = INFINITY
            self.centres[g] = (high + low) / 2
            for i in range(group.start, group.stop):
                store(self.loops, group.gradient, i, self.variables.f[i] - self.centres[g])
                self.largest = max(self.largest, fabs(self.variables.f[i] - self.centres[g]))
                self.refresh_offsets(i)
                if self.variables.f[i] + rise_offset(self.variables, i) == high:
                    group.riser = i
                    group.high = (high - low) / 2
                if self.variables.f[i] + fall_offset(self.variables, i) == low:
                    group.faller = i
                    group.low = (low - high) / 2

    cdef long sweep(self, double goal, long limit) noexcept nogil:
        cdef Candidates* first = &self.groups[0]
        cdef Candidates* second = &self.groups[1]
        cdef Candidates* group
        cdef long steps = 0
        cdef double size, slope
        cdef int i, j, g
        while steps < limit:
            group = second if second.high - second.low > first.high - first.low else first
            if not group.high - group.low > goal:
                break
            i = group.riser
            self.touch(i)
            j = self.loops.partner(group, self.kernel_rows.get(i))
            slope = group.high - load(self.loops, group.gradient, j)
            slope -= load(self.loops, group.fall, j)
            self.touch(j)
            size = self.step(i, j, slope) if slope > 0 and i != j else 0
            if not size:
                break
            steps += 1
            for g in range(2):
                group = &self.groups[g]
                if group.stop > group.start:
                    if not group.high - group.low > goal:
                        # `scan` measures from these two, and needs them apart and finite.
                        group.high = slope
                        group.low = -slope
                    self.loops.scan(
                        group, self.kernel_rows.table[i], self.kernel_rows.table[j], size
                    )
        return steps

    cdef void touch(self, int i) noexcept nogil:
        """Read a long kernel row's cache lines in four streams, so that their misses overlap."""
        cdef Py_ssize_t line, size = self.variables.size, quarter
        cdef const char* row
        cdef int total = 0
        if size <= TOUCHED_FROM:
            return
        row = self.kernel_rows.get(i)
        quarter = size * self.loops.itemsize // 256 * 64
        for line in range(0, quarter, 64):
            total += row[line] + row[line + quarter]
            total += row[line + 2 * quarter] + row[line + 3 * quarter]
        self.touched = total  # stored, or the compiler would drop the reads

    cdef double step(self, int i, int j, double slope) noexcept nogil:
        """Raise variable i and lower variable j."""
        cdef const char* risen = self.kernel_rows.get(i)
        cdef const char* fallen = self.kernel_rows.get(j)
        cdef double* b = self.variables.b
        cdef double own = load(self.loops, risen, i), other = load(self.loops, fallen, j)
        cdef double cross = load(self.loops, risen, j), scale = fabs(own) + fabs(other)
        cdef double curvature = (own - cross) + (other - load(self.loops, fallen, i))
        cdef double flat = self.loops.roundoff * scale + 1e-300
        cdef double coupling = min(1.0, LEAST_COUPLING + 2 * fabs(cross) / (scale + 1e-300))
        cdef double top = rise_limit(self.variables, i), bottom = fall_limit(self.variables, j)
        cdef double best = (1 + self.relaxation * coupling) * slope / max(curvature, flat)
        cdef double size = min(best, top - b[i], b[j] - bottom)
        # A variable that stops within rounding of its limit is put on it.
        cdef double reach = size * (1 + 1e-15)
        b[i] = top if reach >= top - b[i] else b[i] + size
        b[j] = bottom if reach >= b[j] - bottom else b[j] - size
        self.refresh_offsets(i)
        self.refresh_offsets(j)
        return size

    cdef void refresh_offsets(self, Py_ssize_t i) noexcept nogil:
        store(self.loops, <void*>self.groups[0].rise, i, rise_offset(self.variables, i))
        store(self.loops, <void*>self.groups[0].fall, i, fall_offset(self.variables, i))

    cdef void end_sweep(self, bint keeps_gradient) noexcept nogil:
        cdef Py_ssize_t i, n = self.variables.size
        cdef double change
        if keeps_gradient and self.variables.split == n and self.groups[0].stop:
            for i in range(n):
                self.variables.f[i] = self.centres[0] + load(self.loops, self.scratch, i)
            return
        for i in range(n):
            change = self.variables.b[i] - self.beta_before[i]
            if change:
                self.loops.add_scaled(self.variables.f, self.kernel_rows.table[i], -change, n)
