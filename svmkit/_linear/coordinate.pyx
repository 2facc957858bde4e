"""Coordinate descent with shrinking, for problems with one block of variables per row.

With w = sum of x[i] * row i, a `Box` minimises
    |w|^2 / 2 + sum of (ridge x^2 / 2 - target x + epsilon |x|),  lower <= x <= upper.
That is the dual of an L2-penalised linear SVM, and, with features as the rows, a lasso.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

import numpy as np

from svmkit._data.features cimport Features, row_add, row_dot
from svmkit._linear.pointwise cimport rival_shares, shrunk


cdef class Sweeper:
    """Visits the rows in a fixed pseudo-random order, and skips those that have settled."""

    cdef Features features
    cdef const double[::1] norms
    cdef double[:, ::1] x, w
    cdef Py_ssize_t[::1] order
    cdef Py_ssize_t active, place
    cdef uint64_t random
    cdef double worst, worst_so_far, violation, slack, patience

    def __init__(self, Features features, x, w):
        self.features = features
        self.x = x
        self.w = w
        bias = features.bias if features.n_intercepts else 0
        self.norms = features.source.squared_norms[features.members] + bias * bias
        self.order = np.arange(features.n_samples)
        self.random = 1
        self.patience = INFINITY
        self.wake_all()

    def wake_all(self):
        self.active = self.features.n_samples
        self.place = 0
        self.worst = INFINITY

    def sweep(self, double goal, Py_ssize_t most_visits):
        """Go on until a sweep's worst violation is at most `goal`, or for `most_visits` rows.

        Return the rows visited, and the last whole sweep's worst violation.
        """
        cdef Py_ssize_t visits = 0
        with nogil:
            while visits < most_visits and self.worst > goal:
                if not self.place:
                    self.shuffle()
                while self.place < self.active and visits < most_visits:
                    self.visit(self.order[self.place])
                    self.worst_so_far = max(self.worst_so_far, self.violation)
                    visits = visits + 1
                    if self.slack > self.patience:
                        self.active -= 1
                        self.swap(self.place, self.active)
                    else:
                        self.place += 1
                if self.place == self.active:
                    self.worst = self.worst_so_far
                    self.patience = self.worst_so_far / 8
                    self.place = 0
                    self.worst_so_far = 0
        return visits, self.worst

    cdef void shuffle(self) noexcept nogil:
        cdef Py_ssize_t place
        for place in range(self.active - 1, 0, -1):
            self.random = self.random * 6364136223846793005ULL + 1442695040888963407ULL
            self.swap(place, ((self.random >> 32) * <uint64_t>(place + 1)) >> 32)

    cdef inline void swap(self, Py_ssize_t a, Py_ssize_t b) noexcept nogil:
        self.order[a], self.order[b] = self.order[b], self.order[a]

    cdef void visit(self, Py_ssize_t i) noexcept nogil:
        """Optimise row i. Set how far it was from optimal, or how firmly it is held in place."""


cdef class Box(Sweeper):
    cdef const double[:] target, lower, upper, ridge, epsilon

    def __init__(self, Features features, x, w, target, lower, upper, ridge, epsilon):
        super().__init__(features, x, w)
        self.target, self.lower, self.upper, self.ridge, self.epsilon = (
            np.broadcast_to(np.asarray(values, float), features.n_samples)
            for values in (target, lower, upper, ridge, epsilon)
        )

    cdef void visit(self, Py_ssize_t i) noexcept nogil:
        cdef double x = self.x[0, i], epsilon = self.epsilon[i], moved
        cdef double score = (
            self.target[i] - row_dot(self.features, i, &self.w[0, 0]) - self.ridge[i] * x
        )
        cdef double rise = score + (epsilon if x < 0 else -epsilon)
        cdef double fall = -score + (epsilon if x > 0 else -epsilon)
        cdef double curvature = self.norms[i] + self.ridge[i] + 1e-300
        self.violation = max(
            rise if x < self.upper[i] else -INFINITY, fall if x > self.lower[i] else -INFINITY
        )
        self.slack = -self.violation
        if self.violation > 0:
            moved = shrunk(x + score / curvature, epsilon / curvature)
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
        cdef double cost = self.cost[i], threat, share, change, total, dual
        cdef double highest = -INFINITY, lowest_blamed = INFINITY, highest_clear = -INFINITY
        cdef Py_ssize_t blamed = 0
        for c in range(k):
            threat = row_dot(self.features, i, &self.w[c, 0]) - (c == label)
            share = (c == label) - self.x[c, i] / cost
            highest = max(highest, threat)
            if share > 0:
                lowest_blamed = min(lowest_blamed, threat)
                blamed = blamed + 1
            else:
                highest_clear = max(highest_clear, threat)
            self.shares[c] = threat / (cost * self.norms[i] + 1e-200) - self.x[c, i] / cost
        self.violation = highest - lowest_blamed
        self.slack = lowest_blamed - highest_clear if blamed == 1 else 0
        if self.violation > 0:
            total = rival_shares(&self.shares[0], k, label)
            for c in range(k):
                dual = cost * (total if c == label else -self.shares[c])
                change = dual - self.x[c, i]
                if fabs(change) > 0:
                    self.x[c, i] = dual
                    row_add(self.features, i, change, &self.w[c, 0])
