"""Averaged stochastic subgradient steps on the hinge loss, for one machine per class.

Step t has the rate 1 / (penalty * t + size * sqrt(t) / BOLDNESS), where `size` is the rows' mean
squared norm. The first term is the optimal schedule for a strongly convex objective, and the second
holds the early steps to the scale of the data. No step goes past the margin.
"""

from libc.math cimport sqrt

from svmkit._data.features cimport Features, row_add, row_dot

cdef double BOLDNESS = 12
cdef double INTERCEPT_SIZE = 0.1  # as a feature, its squared value beside `size`


def take_steps(
    Features features, const Py_ssize_t[::1] order, const Py_ssize_t[::1] owners,
    const double[::1] own_weights, const double[::1] other_weights, double penalty, double size,
    bint has_intercept, double steps, current, average,
):
    """Visit the rows in `order`, updating `current` and `average`, which end in the intercept.

    Row i is positive for machine owners[i]. `steps` came before; the average weighs step t by t.
    """
    cdef double[:, ::1] v = current, u = average
    cdef const double[::1] norms = features.source.squared_norms
    cdef Py_ssize_t place, i, k, d = v.shape[1] - 1
    cdef double reach = INTERCEPT_SIZE * size if has_intercept else 0
    # The weights are scale * v, and their weighted sum is u + held * v: a step costs only its row.
    cdef double scale = 1, held = 0, rate, sign, slack, change
    average *= steps * (steps + 1) / 2
    with nogil:
        for place in range(order.shape[0]):
            i = order[place]
            steps += 1
            rate = 1 / (penalty * steps + size * sqrt(steps) / BOLDNESS)
            scale /= 1 + rate * penalty
            for k in range(v.shape[0]):
                sign = 1 if owners[i] == k else -1
                slack = 1 - sign * (scale * row_dot(features, i, &v[k, 0]) + v[k, d])
                if slack > 0:
                    change = sign * min(
                        rate * (own_weights[i] if sign > 0 else other_weights[i]),
                        slack / (norms[features.index[i]] + reach + 1e-300),
                    )
                    row_add(features, i, change / scale, &v[k, 0])
                    row_add(features, i, -held * change / scale, &u[k, 0])
                    v[k, d] += change * reach
                u[k, d] += steps * v[k, d]
            held += steps * scale
    average[:, :d] += held * current[:, :d]
    average /= steps * (steps + 1) / 2
    current[:, :d] *= scale


def losses_and_errors(
    const double[:, ::1] z, const Py_ssize_t[::1] owners, const double[::1] own_weights,
    const double[::1] other_weights,
):
    """Return the weighted sums of the hinge losses and of the wrong predictions."""
    cdef double loss = 0, errors = 0
    cdef Py_ssize_t i, k, best
    with nogil:
        for i in range(z.shape[1]):
            best = 0
            for k in range(z.shape[0]):
                loss += (owners[i] == k) * own_weights[i] * max(1 - z[k, i], 0)
                loss += (owners[i] != k) * other_weights[i] * max(1 + z[k, i], 0)
                best = k if z[k, i] > z[best, i] else best
            best -= (z.shape[0] == 1) & (z[0, i] <= 0)
            errors += (best != owners[i]) * own_weights[i]
    return loss, errors
