"""Coordinate descent with shrinking, for problems with one block of variables per sample.

With w = sum of x[i] * sample i, a `Box` minimises
    |w|^2 / 2 + sum of (ridge x^2 / 2 - target x + epsilon |x|),  lower <= x <= upper.
That is the dual of an L2-penalised linear SVM, and, with features as the samples, a lasso.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint64_t

import numpy as np

from svmkit._data.features cimport Features, row_add, row_dot, row_touch
from svmkit._linear.pointwise cimport rival_shares, shrunk
from svmkit._native.memory cimport allocate, release

cdef enum:
    # Samples whose first reads are issued together, so that their cache misses overlap.
    LOOK_AHEAD = 32
    # A sample is shrunk if a bound holds it by more than the worst violation divided by this. It
    # can be bold, since `unshrink` costs less than a sweep.
    SHRINKING = 64


cdef class Sweeper:
    """Visits the samples in a fixed pseudo-random order, and skips those that have settled.

    It updates `x`, (n_outputs, n_samples), and `w`, (n_outputs, width), in place. `violation` and
    `gap` are the last whole sweep's worst violation, and its sum of the samples' duality gaps. Each
    was measured on arrival at the sample.
    """

    cdef Features features
    cdef double[:, ::1] x, w, centres
    cdef Py_ssize_t[::1] order
    cdef Py_ssize_t n_unshrunk, position
    cdef uint64_t random
    cdef readonly double violation, gap
    cdef double violation_so_far, gap_so_far, shrink_above, inertia, touched

    def __init__(self, Features features, x, w):
        self.features = features
        self.x = x
        self.w = w
        self.order = np.arange(features.n_samples)
        self.n_unshrunk = features.n_samples
        self.random = 1
        self.shrink_above = self.violation = self.gap = INFINITY

    def follow_intercepts(self, double inertia, centres):
        """Take the intercepts as `centres`, (n_outputs, n_intercepts), plus their part of the sum.

        After each sweep, the centres move to `inertia` times the intercepts. That is the method of
        multipliers.
        """
        self.inertia = inertia
        self.centres = centres

    def sweep(self, Py_ssize_t most_visits, double violation=-1, double gap=-1):
        """Go on until a sweep ends within this violation or this gap, or for `most_visits` visits.

        Return the number of visits, and whether a goal was met.
        """
        cdef Py_ssize_t visits = 0, count
        cdef bint is_met = False
        with nogil:
            while visits < most_visits and not is_met:
                if not self.position:
                    self.shuffle()
                while self.position < self.n_unshrunk and visits < most_visits:
                    count = min(LOOK_AHEAD, self.n_unshrunk - self.position, most_visits - visits)
                    self.visit_next(count)
                    visits += count
                if self.position == self.n_unshrunk:
                    self.end_sweep()
                    is_met = self.violation <= violation or self.gap <= gap or not self.n_unshrunk
        return visits, is_met

    def shrink(self, z, double slack):
        """Before the first sweep, leave out the samples that a bound holds by more than `slack`."""
        self.shrink_above = slack
        self.unshrink(z)

    def unshrink(self, const double[:, ::1] z):
        """Between sweeps, choose the samples to visit anew. `z` has all their outputs."""
        cdef Py_ssize_t i
        self.n_unshrunk = 0
        with nogil:
            for i in range(z.shape[1]):
                self.order[self.n_unshrunk] = i
                self.n_unshrunk += self.slack(i, &z[0, i], z.shape[1]) <= self.shrink_above

    cdef void visit_next(self, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t* samples = &self.order[self.position]
        cdef Py_ssize_t k
        self.touched = self.touch(samples, count)  # stored, or the compiler would drop the reads
        for k in range(count):
            if self.visit(samples[k]) > self.shrink_above:
                samples[k] = -1
        self.position += count

    cdef void end_sweep(self) noexcept nogil:
        cdef Py_ssize_t position, k, j, d = self.features.rows.n_features
        cdef double centre
        self.n_unshrunk = 0
        for position in range(self.position):
            self.order[self.n_unshrunk] = self.order[position]
            self.n_unshrunk += self.order[position] >= 0
        self.position = 0
        self.violation = self.violation_so_far
        self.gap = self.gap_so_far
        self.shrink_above = self.violation / SHRINKING
        self.violation_so_far = self.gap_so_far = 0
        if self.inertia:
            for k in range(self.centres.shape[0]):
                for j in range(self.centres.shape[1]):
                    centre = self.inertia * self.w[k, d + j]
                    self.w[k, d + j] += centre - self.centres[k, j]
                    self.centres[k, j] = centre

    cdef void shuffle(self) noexcept nogil:
        cdef Py_ssize_t position, other
        cdef Py_ssize_t* order = &self.order[0]
        cdef uint64_t random = self.random
        for position in range(self.n_unshrunk - 1, 0, -1):
            random = random * 6364136223846793005ULL + 1442695040888963407ULL
            other = ((random >> 32) * <uint64_t>(position + 1)) >> 32
            order[position], order[other] = order[other], order[position]
        self.random = random

    cdef double touch(self, const Py_ssize_t* samples, Py_ssize_t count) noexcept nogil:
        """Return any sum of what visits to these samples will read first."""
        cdef double total = 0
        cdef Py_ssize_t k
        for k in range(count):
            total += row_touch(self.features, samples[k])
        return total

    cdef double slack(self, Py_ssize_t i, const double* z, Py_ssize_t stride) noexcept nogil:
        """Return how firmly a bound holds sample i, if its outputs are every `stride`-th of z."""

    cdef double visit(self, Py_ssize_t i) noexcept nogil:
        """Optimise sample i, and add to the sweep's measures. Return its `slack` beforehand."""


cdef squared_norms(Features features):
    return features.squared_norms() + (features.bias**2 if features.n_intercepts else 0)


cdef const double[:] per_sample(values, Py_ssize_t n_samples):
    return np.broadcast_to(np.asarray(values, float), n_samples)


# All that a visit reads but the sample itself, in one cache line.
ctypedef struct Coordinate:
    double x, target, lower, upper, ridge, epsilon
    double step  # one over the curvature
    double reach  # the move that the ridge alone would allow, for each unit of gradient


cdef inline double violation_of(const Coordinate* own, double gradient) noexcept nogil:
    """Return the dual's steepest feasible slope, which is negative if a bound holds it."""
    cdef double rise = gradient - own.epsilon, fall = -gradient - own.epsilon
    if own.epsilon:
        rise += 2 * own.epsilon * (own.x < 0)
        fall += 2 * own.epsilon * (own.x > 0)
    # As products, since a branch on the bounds would be mispredicted.
    return max(min(rise, barrier(own.upper - own.x)), min(fall, barrier(own.x - own.lower)))


cdef inline double barrier(double room) noexcept nogil:
    """Return a huge number, positive if there is any room."""
    return room * 1e300 * 1e300 - 1e300


cdef class Box(Sweeper):
    """Each of the problem's terms is a number or of shape (n_samples,)."""

    cdef Coordinate* coordinates

    def __init__(self, Features features, x, w, target, lower, upper, ridge, epsilon):
        super().__init__(features, x, w)
        cdef Py_ssize_t i, n = features.n_samples
        cdef const double[:] targets = per_sample(target, n), ridges = per_sample(ridge, n)
        cdef const double[:] lowers = per_sample(lower, n), uppers = per_sample(upper, n)
        cdef const double[:] epsilons = per_sample(epsilon, n), norms = squared_norms(features)
        self.coordinates = <Coordinate*>allocate(n * sizeof(Coordinate))
        with nogil:
            for i in range(n):
                self.coordinates[i] = Coordinate(
                    self.x[0, i], targets[i], lowers[i], uppers[i], ridges[i], epsilons[i],
                    1 / (norms[i] + ridges[i] + 1e-200), 1 / (ridges[i] + 1e-200),
                )

    def __dealloc__(self):
        release(self.coordinates)

    cdef double touch(self, const Py_ssize_t* samples, Py_ssize_t count) noexcept nogil:
        cdef double total = 0
        cdef Py_ssize_t k
        for k in range(count):
            total += self.coordinates[samples[k]].x
        return total + Sweeper.touch(self, samples, count)

    cdef double slack(self, Py_ssize_t i, const double* z, Py_ssize_t stride) noexcept nogil:
        cdef const Coordinate* own = self.coordinates + i
        return -violation_of(own, own.target - own.ridge * own.x - z[0])

    cdef double visit(self, Py_ssize_t i) noexcept nogil:
        cdef Coordinate* own = self.coordinates + i
        cdef double* w = &self.w[0, 0]
        cdef double x = own.x, moved, farthest
        cdef double gradient = own.target - own.ridge * x - row_dot(self.features, i, w)
        cdef double violation = violation_of(own, gradient)
        if violation > 0:
            moved = x + gradient * own.step
            farthest = x + gradient * own.reach / 2
            if own.epsilon:
                moved = shrunk(moved, own.epsilon * own.step)
                farthest = shrunk(farthest, own.epsilon * own.reach / 2)
            moved = min(max(moved, own.lower), own.upper)
            row_add(self.features, i, moved - x, w)
            own.x = self.x[0, i] = moved
            self.violation_so_far = max(self.violation_so_far, violation)
            self.gap_so_far += violation * fabs(min(max(farthest, own.lower), own.upper) - x)
        return -violation


cdef class Simplex(Sweeper):
    """The Crammer-Singer dual: x[:, i] = cost[i] * (own class - a point of the simplex)."""

    cdef const Py_ssize_t[::1] labels
    cdef const double[::1] cost, norms
    cdef double[::1] shares
    cdef double sample_violation, sample_gap  # at the last call of `slack`

    def __init__(self, Features features, x, w, labels, cost):
        super().__init__(features, x, w)
        self.labels = labels
        self.cost = cost
        self.norms = squared_norms(features)
        self.shares = np.empty(len(w))

    cdef double slack(self, Py_ssize_t i, const double* z, Py_ssize_t stride) noexcept nogil:
        # The active classes are those with a share of the simplex.
        cdef Py_ssize_t c, label = self.labels[i], n_active = 0
        cdef double highest = -INFINITY, lowest_active = INFINITY, highest_inactive = -INFINITY
        cdef double output, dual_share, mean = 0
        for c in range(self.w.shape[0]):
            output = z[c * stride] - (c == label)
            dual_share = (c == label) - self.x[c, i] / self.cost[i]
            highest = max(highest, output)
            if dual_share > 0:
                lowest_active = min(lowest_active, output)
                mean += dual_share * output
                n_active += 1
            else:
                highest_inactive = max(highest_inactive, output)
        self.sample_violation = highest - lowest_active
        self.sample_gap = self.cost[i] * max(highest - mean, 0)
        return lowest_active - highest_inactive if n_active == 1 else 0

    cdef double visit(self, Py_ssize_t i) noexcept nogil:
        cdef Py_ssize_t c, k = self.w.shape[0], label = self.labels[i]
        cdef double cost = self.cost[i], slack, change, total, dual
        cdef double* shares = &self.shares[0]
        for c in range(k):
            shares[c] = row_dot(self.features, i, &self.w[c, 0])
        slack = self.slack(i, shares, 1)
        if self.sample_violation > 0:
            self.violation_so_far = max(self.violation_so_far, self.sample_violation)
            self.gap_so_far += self.sample_gap
            for c in range(k):
                shares[c] = (shares[c] - (c == label)) / (cost * self.norms[i] + 1e-200)
                shares[c] -= self.x[c, i] / cost
            total = rival_shares(shares, k, label)
            for c in range(k):
                dual = cost * (total if c == label else -shares[c])
                change = dual - self.x[c, i]
                if fabs(change) > 0:
                    self.x[c, i] = dual
                    row_add(self.features, i, change, &self.w[c, 0])
        return slack
