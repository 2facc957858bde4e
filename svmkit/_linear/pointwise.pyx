"""The losses, sample by sample. `losses.py` states them.

One-dimensional arrays have the shape (n_samples,), and the others (n_outputs, n_samples).
"""

from libc.math cimport INFINITY, fabs

import numpy as np

cdef double BIG = 1e300  # times a bound, it keeps 0 and makes any other as good as infinite

cdef enum:
    BLOCK = 256  # samples whose terms wait on the stack

# Tags that compile a loop once for each power of the error, since a test would stop vectorising.
ctypedef char Plain
ctypedef int Squared
ctypedef fused Power:
    Plain
    Squared

# Beyond the first three, a sample is wild. `ScalarLoss.robust_values` sets them.
ctypedef struct Limits:
    double cost, error, departure, rounding


def scalar_duals(
    const double[::1] z, const double[::1] target, const double[::1] stiffness,
    const double[::1] lower, const double[::1] upper, double epsilon,
):
    """Return minus the smooth loss's slope at z, and its curvature."""
    duals = np.empty((1, z.shape[0]))
    curvature = np.empty((1, z.shape[0]))
    cdef double[::1] beta = duals[0], second = curvature[0]
    cdef double unclipped, curve, low, high
    cdef Py_ssize_t i
    with nogil:
        # One output a loop, and no conditional reads, or the compiler does not vectorise them.
        for i in range(z.shape[0]):
            beta[i] = stiffness[i] * shrunk(target[i] - z[i], epsilon)
        for i in range(z.shape[0]):
            unclipped = beta[i]
            low = lower[i]
            high = upper[i]
            curve = stiffness[i]
            curve = curve if fabs(target[i] - z[i]) >= epsilon else 0
            curve = curve if low < unclipped else 0
            second[i] = curve if unclipped < high else 0
        for i in range(z.shape[0]):
            beta[i] = clipped(beta[i], lower[i], upper[i])
    return duals, curvature


def scalar_slope(
    const double[::1] z, const double[::1] target, const double[::1] stiffness,
    const double[::1] lower, const double[::1] upper, double epsilon, const double[::1] direction,
    double size,
):
    """Return the smooth loss's derivative along `direction`, at z + size * direction."""
    cdef double total = 0, unclipped
    cdef Py_ssize_t i
    with nogil:
        for i in range(z.shape[0]):
            unclipped = stiffness[i] * shrunk(target[i] - z[i] - size * direction[i], epsilon)
            total -= direction[i] * min(max(unclipped, lower[i]), upper[i])
    return total


cdef inline double clipped(double value, double low, double high) noexcept nogil:
    return min(max(value, low), high)


cdef inline double sample_gap(
    Power* _power, double error, double within_tube, double beta, double cost, double lower,
    double upper, double epsilon,
) noexcept nogil:
    """Return loss + conjugate + beta z (Fenchel-Young), in terms that are never negative."""
    cdef double counted, mismatch, gap = epsilon * fabs(beta) - beta * within_tube
    if Power is Plain:
        return gap + max(error * (upper - beta), error * (lower - beta))
    else:
        counted = clipped(error, lower, upper)
        mismatch = counted - beta / (2 * cost)
        return gap + cost * mismatch * mismatch - beta * (error - counted)


cdef inline double counted_size(double error, double lower, double upper) noexcept nogil:
    return fabs(clipped(error, lower * BIG, upper * BIG))


def scalar_values(z, target, cost, lower, upper, epsilon, squared, beta):
    """Return the loss at z, and its part of the duality gap with beta."""
    if squared:
        return values[Squared](NULL, z, target, cost, lower, upper, epsilon, beta)
    return values[Plain](NULL, z, target, cost, lower, upper, epsilon, beta)


cdef values(
    Power* power, const double[::1] z, const double[::1] target, const double[::1] cost,
    const double[::1] lower, const double[::1] upper, double epsilon, const double[::1] beta,
):
    cdef double loss = 0, gap = 0, error, within_tube
    cdef Py_ssize_t i
    with nogil:
        for i in range(z.shape[0]):
            within_tube = clipped(target[i] - z[i], -epsilon, epsilon)
            error = target[i] - z[i] - within_tube
            gap += sample_gap(
                power, error, within_tube, beta[i], cost[i], lower[i], upper[i], epsilon
            )
            error = counted_size(error, lower[i], upper[i])
            loss += cost[i] * error * (error if Power is Squared else 1)
    return loss, gap


def scalar_robust_values(
    z, target, cost, lower, upper, epsilon, squared, beta, constant, largest_cost, largest_error,
    largest_departure, rounding,
):
    """Return the fields of `RobustValues`."""
    cdef Limits limits = Limits(largest_cost, largest_error, largest_departure, rounding)
    if squared:
        return robust_values[Squared](
            NULL, z, target, cost, lower, upper, epsilon, beta, constant, limits
        )
    return robust_values[Plain](
        NULL, z, target, cost, lower, upper, epsilon, beta, constant, limits
    )


cdef robust_values(
    Power* power, const double[::1] z, const double[::1] target, const double[::1] cost,
    const double[::1] lower, const double[::1] upper, double epsilon, const double[::1] beta,
    double constant, Limits limits,
):
    # The terms are stored before any is left out of a sum. Otherwise the compiler skips computing
    # them, and the branch that does so keeps it from vectorising.
    cdef double[BLOCK] gains, gaps, losses, errors
    cdef double loss = 0, gain = 0, gap = 0, error, within_tube, term
    cdef Py_ssize_t block, start, count, i, k
    with nogil:
        for block in range((z.shape[0] + BLOCK - 1) // BLOCK):
            start = block * BLOCK
            count = min(BLOCK, z.shape[0] - start)
            for k in range(count):
                i = start + k
                within_tube = clipped(target[i] - constant, -epsilon, epsilon)
                error = target[i] - constant - within_tube
                gains[k] = min(limits.cost, cost[i]) / cost[i] * sample_gap(
                    power, error, within_tube, beta[i], cost[i], lower[i], upper[i], epsilon
                )
                within_tube = clipped(target[i] - z[i], -epsilon, epsilon)
                error = target[i] - z[i] - within_tube
                gaps[k] = sample_gap(
                    power, clipped(error, -limits.error, limits.error),
                    within_tube, beta[i], cost[i], lower[i], upper[i], epsilon,
                ) - limits.rounding * (fabs(beta[i]) if Power is Squared else cost[i])
                error = errors[k] = counted_size(error, lower[i], upper[i])
                losses[k] = min(limits.cost, cost[i]) * error * (error if Power is Squared else 1)
            for k in range(count):
                term = gains[k]
                gains[k] = term if fabs(z[start + k] - constant) <= limits.departure else 0
                term = losses[k]
                losses[k] = term if errors[k] <= limits.error else 0
                gaps[k] = max(gaps[k], 0.0)
            for k in range(count):
                gain += gains[k]
                gap += gaps[k]
                loss += losses[k]
    return loss, gain, gap


cdef void project_on_simplex(double* values, Py_ssize_t k) noexcept nogil:
    """Michelot's method: raise a threshold until the values above it exceed it by 1 in all."""
    cdef double top = -INFINITY, threshold = -1, total
    cdef Py_ssize_t c, count, previous = k + 1
    for c in range(k):
        top = max(top, values[c])
    for c in range(k):
        values[c] -= top
    while True:
        total = -1
        count = 0
        for c in range(k):
            total += values[c] if values[c] > threshold else 0
            count += values[c] > threshold
        if not 0 < count < previous:
            break
        threshold = total / count
        previous = count
    for c in range(k):
        values[c] = max(values[c] - threshold, 0)


cdef double rival_shares(double* values, Py_ssize_t k, Py_ssize_t label) noexcept nogil:
    """Project `values`, with 1 added at `label`, on the simplex. Return the other classes' sum.

    The entry at `label` becomes 0. Adding the 1 would round away the tiny shares of a large C.
    """
    cdef double own = values[label], threshold = 0, total
    cdef Py_ssize_t c, count, previous = k
    for c in range(k):
        values[c] -= own
    values[label] = -INFINITY
    while True:
        total = 0
        count = 0
        for c in range(k):
            total += values[c] if values[c] > threshold else 0
            count += values[c] > threshold
        if not 0 < count < previous:
            break
        threshold = total / (count + 1)
        previous = count
    if threshold >= 1:
        project_on_simplex(values, k)
        return 1
    for c in range(k):
        values[c] = max(values[c] - threshold, 0)
    return threshold


def simplex_duals(
    const double[:, ::1] z, const Py_ssize_t[::1] labels, const double[::1] cost,
    const double[:, ::1] anchor, const double[::1] widths,
):
    """Return minus the smoothed Crammer-Singer loss's gradient, and its curvature."""
    duals = np.empty_like(z)
    curvature = np.empty_like(z)
    cdef double[:, ::1] beta = duals, second = curvature
    cdef double[::1] shares = np.empty(z.shape[0])
    cdef Py_ssize_t i, c, label, k = z.shape[0]
    cdef double total, width
    with nogil:
        for i in range(z.shape[1]):
            label = labels[i]
            width = widths[i]
            for c in range(k):
                shares[c] = (z[c, i] - (c == label)) / width - anchor[c, i] / cost[i]
            total = rival_shares(&shares[0], k, label)
            for c in range(k):
                beta[c, i] = -cost[i] * shares[c]
                second[c, i] = cost[i] / width if 0 < shares[c] < 1 else 0
            beta[label, i] = cost[i] * total
            second[label, i] = cost[i] / width if 0 < total < 1 else 0
    return duals, curvature


def simplex_slope(
    const double[:, ::1] z, const Py_ssize_t[::1] labels, const double[::1] cost,
    const double[:, ::1] anchor, const double[::1] widths, const double[:, ::1] direction,
    double size,
):
    """Return the smoothed loss's derivative along `direction`, at z + size * direction."""
    cdef double[::1] shares = np.empty(z.shape[0])
    cdef Py_ssize_t i, c, label, k = z.shape[0]
    cdef double total = 0, output
    with nogil:
        for i in range(z.shape[1]):
            label = labels[i]
            for c in range(k):
                output = z[c, i] + size * direction[c, i]
                shares[c] = (output - (c == label)) / widths[i] - anchor[c, i] / cost[i]
            rival_shares(&shares[0], k, label)
            for c in range(k):
                total += cost[i] * shares[c] * (direction[c, i] - direction[label, i])
    return total


def simplex_values(
    const double[:, :] z, const Py_ssize_t[::1] labels, const double[::1] cost,
    const double[:, ::1] beta,
):
    """Return each sample's Crammer-Singer error, and its part of the duality gap."""
    errors = np.empty(z.shape[1])
    gaps = np.empty(z.shape[1])
    cdef double[::1] error_of = errors, gap_of = gaps
    cdef Py_ssize_t i, c, label
    cdef double error, gap, offset
    with nogil:
        for i in range(z.shape[1]):
            label = labels[i]
            offset = 1 - z[label, i]
            error = 0
            for c in range(z.shape[0]):
                error = max(error, 0 if c == label else z[c, i] + offset)
            gap = (cost[i] - beta[label, i]) * error
            for c in range(z.shape[0]):
                gap += 0 if c == label else beta[c, i] * (z[c, i] + offset - error)
            error_of[i] = error
            gap_of[i] = gap
    return errors, gaps
