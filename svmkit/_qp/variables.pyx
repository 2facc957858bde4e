"""The state of a dual problem, and the passes over it that decide what to work on.

Minimise  b'Kb / 2 - target'b + epsilon * sum|b|  with lower <= b <= upper, while the sums of
b[:split] and b[split:] stay fixed. The *gradient* f = target - Kb has the sign of the dual that
is maximised. A point is optimal when, in each group, no variable that can rise has a higher
gradient than one that can fall.
"""

from libc.math cimport INFINITY, fabs

import numpy as np

# Within this share of its size of a bound, a variable is there but for rounding.
cdef double ROUNDING = 1e-9

cdef enum:
    BLOCK = 256  # variables whose gains stay in L1
    LANES = 8  # running maxima, which a compiler may keep in vectors


cdef class Variables:
    """`table`, (4, n), holds beta, gradient, lower and upper. `samples`, (n,), index the kernel."""

    def __init__(self, table, samples, Py_ssize_t split, double epsilon):
        cdef double[:, ::1] view = table
        self.table = table
        self.samples = samples
        self.size = view.shape[1]
        self.split = split
        self.epsilon = epsilon
        self.b = &view[0, 0]
        self.f = &view[1, 0]
        self.floor = &view[2, 0]
        self.ceiling = &view[3, 0]

    @staticmethod
    def of(beta, gradient, lower, upper, samples, split, epsilon):
        """Return variables with a copy of these values, each a number or of shape (n,)."""
        table = np.empty((4, len(samples)))
        for row, values in zip(table, (beta, gradient, lower, upper)):
            row[:] = values
        return Variables(table, samples, split, epsilon)

    @property
    def beta(self):
        return self.table[0]

    @property
    def gradient(self):
        return self.table[1]

    @property
    def lower(self):
        return self.table[2]

    @property
    def upper(self):
        return self.table[3]

    cdef Py_ssize_t boundary(self, int group) noexcept nogil:
        """Group g spans boundary(g) to boundary(g + 1). The second may be empty."""
        return 0 if group == 0 else self.split if group == 1 else self.size

    cdef void find_extremes(self, int group, double* high, double* low) noexcept nogil:
        cdef double[BLOCK + LANES] to_rise, to_fall
        cdef double[LANES] top, bottom
        cdef Py_ssize_t i, lane, count, first = self.boundary(group)
        for lane in range(LANES):
            top[lane] = bottom[lane] = -INFINITY
        while (count := min(<Py_ssize_t>BLOCK, self.boundary(group + 1) - first)) > 0:
            write_gains(self, first, count, to_rise, to_fall)
            for i in range(count, count + LANES):
                to_rise[i] = to_fall[i] = -INFINITY
            for i in range((count + LANES - 1) // LANES):
                for lane in range(LANES):
                    top[lane] = max(top[lane], to_rise[i * LANES + lane])
                    bottom[lane] = max(bottom[lane], to_fall[i * LANES + lane])
            first += count
        for lane in range(LANES):
            top[0] = max(top[0], top[lane])
            bottom[0] = max(bottom[0], bottom[lane])
        high[0] = top[0]
        low[0] = -bottom[0]

    cdef double find_gap(self) noexcept nogil:
        cdef double high, low, gap = 0
        cdef int group
        for group in range(2):
            self.find_extremes(group, &high, &low)
            gap = max(gap, high - low)
        return gap

    def gap(self):
        """Return the largest violation of optimality: LIBSVM's m - M, or 0."""
        return self.find_gap()

    def extremes(self, int group):
        """Return the group's highest gradient that can rise and lowest that can fall."""
        cdef double high, low
        self.find_extremes(group, &high, &low)
        return high, low

    def take(self, chosen):
        """Return a copy of the variables at these ascending indices."""
        return Variables(
            self.table.take(chosen, axis=1), self.samples.take(chosen),
            chosen.searchsorted(self.split), self.epsilon,
        )

    def threshold(self, int group):
        """Return the group's multiplier: the gradient that its free variables share."""
        return self.find_threshold(group)

    cdef double find_threshold(self, int group) noexcept nogil:
        cdef double total = 0, high = -INFINITY, low = INFINITY, negligible = 0, b, rise, fall
        cdef Py_ssize_t i, free = 0
        for i in range(self.boundary(group), self.boundary(group + 1)):
            negligible = max(negligible, ROUNDING * fabs(self.b[i]))
        for i in range(self.boundary(group), self.boundary(group + 1)):
            b = self.b[i]
            # A box much smaller than the other coefficients is not negligible.
            if fabs(b) < min(negligible, ROUNDING * (self.ceiling[i] - self.floor[i])):
                b = 0
            rise = self.f[i] + (self.epsilon if b < 0 else -self.epsilon)
            fall = self.f[i] + (-self.epsilon if b > 0 else self.epsilon)
            rise = rise if b + ROUNDING * fabs(b) < self.ceiling[i] else -INFINITY
            fall = fall if b - ROUNDING * fabs(b) > self.floor[i] else INFINITY
            high = max(high, rise)
            low = min(low, fall)
            if rise == fall:
                total += rise
                free += 1
        if free:
            return total / free
        return low if high == -INFINITY else high if low == INFINITY else (high + low) / 2

    def distances(self):
        """Return how far each gradient is from violating optimality: negative, if it does."""
        distances = np.empty(self.size)
        cdef double[::1] out = distances
        with nogil:
            self.find_distances(&out[0])
        return distances

    cdef void find_distances(self, double* out) noexcept nogil:
        cdef double[BLOCK] to_rise, to_fall
        cdef Py_ssize_t i, first, count
        cdef double high, low
        cdef int group
        for group in range(2):
            self.find_extremes(group, &high, &low)
            first = self.boundary(group)
            while (count := min(<Py_ssize_t>BLOCK, self.boundary(group + 1) - first)) > 0:
                write_gains(self, first, count, to_rise, to_fall)
                for i in range(count):
                    out[first + i] = min(low - to_rise[i], -to_fall[i] - high)
                first += count

    def urgency(self):
        """Return the gain from each variable's rise, and from its fall, as (2, n)."""
        gains = np.empty((2, self.size))
        cdef double[:, ::1] out = gains
        with nogil:
            write_gains(self, 0, self.size, &out[0, 0], &out[1, 0])
        return gains

    def could_set_gap(self, const double[::1] noise, double negligible):
        """Return the variables whose `noise`, (n,), may hide that they are a group's extreme."""
        chosen = np.empty(self.size + 1, np.intp)
        cdef Py_ssize_t[::1] out = chosen
        cdef Py_ssize_t i, count = 0
        cdef double high, low
        cdef int group
        for group in range(2):
            high = -INFINITY
            low = INFINITY
            for i in range(self.boundary(group), self.boundary(group + 1)):
                high = max(high, self.f[i] + rise_offset(self, i) - noise[i])
                low = min(low, self.f[i] + fall_offset(self, i) + noise[i])
            for i in range(self.boundary(group), self.boundary(group + 1)):
                out[count] = i
                count += (noise[i] > negligible) & (
                    (self.f[i] + rise_offset(self, i) + noise[i] > high)
                    | (self.f[i] + fall_offset(self, i) - noise[i] < low)
                )
        return chosen[:count]


cdef inline void write_gains(
    Variables v, Py_ssize_t first, Py_ssize_t count, double* to_rise, double* to_fall
) noexcept nogil:
    """Write some of `urgency`, in loops that a compiler vectorises: branches would be random."""
    cdef const double* b = v.b + first
    cdef const double* f = v.f + first
    cdef const double* floor = v.floor + first
    cdef const double* ceiling = v.ceiling + first
    cdef double epsilon = v.epsilon
    cdef Py_ssize_t i
    for i in range(count):
        to_rise[i] = f[i] + offset_below(b[i], ceiling[i], epsilon)
    for i in range(count):
        to_fall[i] = offset_below(-b[i], -floor[i], epsilon) - f[i]
