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
        cdef double top = -INFINITY, bottom = INFINITY
        cdef Py_ssize_t i
        for i in range(self.boundary(group), self.boundary(group + 1)):
            top = max(top, self.f[i] + rise_offset(self, i))
            bottom = min(bottom, self.f[i] + fall_offset(self, i))
        high[0] = top
        low[0] = bottom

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

    def near_violation(self, double reach):
        """Return the variables that would violate optimality with a gradient `reach` off."""
        chosen = np.empty(self.size + 1, np.intp)
        cdef Py_ssize_t[::1] out = chosen
        cdef Py_ssize_t i, count = 0
        cdef double high, low
        cdef int group
        with nogil:
            for group in range(2):
                self.find_extremes(group, &high, &low)
                for i in range(self.boundary(group), self.boundary(group + 1)):
                    out[count] = i
                    count += (
                        (self.f[i] + rise_offset(self, i) > low - reach)
                        | (self.f[i] + fall_offset(self, i) < high + reach)
                    )
        return chosen[:count]

    def urgency(self):
        """Return the gain from each variable's rise, and from its fall, as (2, n)."""
        gains = np.empty((2, self.size))
        cdef double[:, ::1] out = gains
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.size):
                out[0, i] = self.f[i] + rise_offset(self, i)
                out[1, i] = -(self.f[i] + fall_offset(self, i))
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
