"""Coordinate descent with shrinking, for problems with one block of variables per sample.

With w = sum of x[i] * sample i, a `Box` minimises
    |w|^2 / 2 + sum of (ridge x^2 / 2 - target x + epsilon |x|),  lower <= x <= upper.
That is the dual of an L2-penalised linear SVM, and, with features as the samples, a lasso.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

import numpy as np

from svmkit._data.features cimport Features, row_add, row_dot
from svmkit._linear.pointwise cimport rival_shares, shrunk


cdef class Sweeper:
    """Visits the samples in a fixed pseudo-random order, and skips those that have settled.

    It updates `x`, (n_outputs, n_samples), and `w`, (n_outputs, width), in place.
    """

    cdef Features features
    cdef const double[::1] norms
    cdef double[:, ::1] x, w
    cdef Py_ssize_t[::1] order
    cdef Py_ssize_t n_unshrunk, position
    cdef uint64_t random
    cdef double worst, worst_so_far, violation, slack, shrink_above

    def __init__(self, Features features, x, w):
        self.features = features
        self.x = x
        self.w = w
        bias = features.bias if features.n_intercepts else 0
        self.norms = features.source.squared_norms[features.members] + bias * bias
        self.order = np.arange(features.n_samples)
        self.random = 1
        self.shrink_above = INFINITY
        self.unshrink()

    def unshrink(self):
        self.n_unshrunk = self.features.n_samples
        self.position = 0
        self.worst = INFINITY

    def sweep(self, double goal, Py_ssize_t most_visits):
        """Go on until a sweep's worst violation is at most `goal`, or for `most_visits` visits.

        Return the number of visits, and the last whole sweep's worst violation.
        """
        cdef Py_ssize_t visits = 0
        with nogil:
            while visits < most_visits and self.worst > goal:
                if not self.position:
                    self.shuffle()
                while self.position < self.n_unshrunk and visits < most_visits:
                    self.visit(self.order[self.position])
                    self.worst_so_far = max(self.worst_so_far, self.violation)
                    visits = visits + 1
                    if self.slack > self.shrink_above:
                        self.n_unshrunk -= 1
                        self.swap(self.position, self.n_unshrunk)
                    else:
                        self.position += 1
                if self.position == self.n_unshrunk:
                    self.worst = self.worst_so_far
                    self.shrink_above = self.worst_so_far / 8
                    self.position = 0
                    self.worst_so_far = 0
        return visits, self.worst

    cdef void shuffle(self) noexcept nogil:
        cdef Py_ssize_t position
        for position in range(self.n_unshrunk - 1, 0, -1):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            self.swap(position, ((self.random >> 32) * <uint64_t>(position + 1)) >> 32)

    cdef inline void swap(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        self.order[a], self.order[b] = self.order[b], self.order[a]

    cdef void visit(self, Py_ssize_t i) noexcept nogil:
        """Optimise sample i. Set how far it was from optimal, or how firmly a bound holds it."""


cdef per_sample(values, Py_ssize_t n_samples):
    return np.broadcast_to(np.asarray(values, float), n_samples)


cdef class Box(Sweeper):
    """Each of the problem's terms is a number or of shape (n_samples,)."""

    cdef const double[:] target, lower, upper, ridge, epsilon

    def __init__(self, Features features, x, w, target, lower, upper, ridge, epsilon):
        super().__init__(features, x, w)
        self.target = per_sample(target, features.n_samples)
        self.lower = per_sample(lower, features.n_samples)
        self.upper = per_sample(upper, features.n_samples)
        self.ridge = per_sample(ridge, features.n_samples)
        self.epsilon = per_sample(epsilon, features.n_samples)

    cdef void visit(self, Py_ssize_t i) noexcept nogil:
        cdef double x = self.x[0, i], epsilon = self.epsilon[i], moved
        cdef double gradient = (
            self.target[i] - row_dot(self.features, i, &self.w[0, 0]) - self.ridge[i] * x
        )
        cdef double rise = gradient + (epsilon if x < 0 else -epsilon)
        cdef double fall = -gradient + (epsilon if x > 0 else -epsilon)
        cdef double curvature = self.norms[i] + self.ridge[i] + 1e-300
        self.violation = max(
            rise if x < self.upper[i] else -INFINITY, fall if x > self.lower[i] else -INFINITY
        )
        self.slack = -self.violation
        if self.violation > 0:
            moved = shrunk(x + gradient / curvature, epsilon / curvature)
            self.x[0, i] = min(max(moved, self.lower[i]), self.upper[i])
            row_add(self.features, i, self.x[0, i] - x, &self.w[0, 0])


cdef class Simplex(Sweeper):
    """The Crammer-Singer dual: x[:, i] = cost[i] * (own class - a point of the simplex)."""

    cdef const Py_ssize_t[::1] labels
    cdef const double[::1] cost
    cdef double[::1] shares

    def __init__(self, Features features, x, w, labels, cost):
        super().__init__(features, x, w)
        self.labels = labels
        self.cost = cost
        self.shares = np.empty(len(w))

    cdef void visit(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t c, k = self.w.shape[0], label = self.labels[i]
        # The active classes are those with a share of the simplex.
        cdef double cost = self.cost[i], output, share, change, total, dual
        cdef double highest = -INFINITY, lowest_active = INFINITY, highest_inactive = -INFINITY
        cdef Py_ssize_t n_active = 0
        for c in range(k):
            output = row_dot(self.features, i, &self.w[c, 0]) - (c == label)
            share = (c == label) - self.x[c, i] / cost
            highest = max(highest, output)
            if share > 0:
                lowest_active = min(lowest_active, output)
                n_active += 1
            else:
                highest_inactive = max(highest_inactive, output)
            self.shares[c] = output / (cost * self.norms[i] + 1e-200) - self.x[c, i] / cost
        self.violation = highest - lowest_active
        self.slack = lowest_active - highest_inactive if n_active == 1 else 0
        if self.violation > 0:
            total = rival_shares(&self.shares[0], k, label)
            for c in range(k):
                dual = cost * (total if c == label else -self.shares[c])
                change = dual - self.x[c, i]
                if fabs(change) > 0:
                    self.x[c, i] = dual
                    row_add(self.features, i, change, &self.w[c, 0])
