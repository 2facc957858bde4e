"""Averaged stochastic subgradient steps on the hinge loss, for one binary model per class.

Step t has the rate 1 / (penalty * t + size * sqrt(t) / FIRST_RATE), where `size` is the samples'
mean squared norm. The first term is the optimal schedule for a strongly convex objective, and the
second holds the early steps to the scale of the data. No step goes past the margin.
"""

from libc.math cimport sqrt

from svmkit._data.features cimport Features, row_add, row_dot

# The first step's rate, times `size`. It can be large, since no step goes past the margin.
cdef double FIRST_RATE = 12
# The intercept's squared value as a feature, beside `size`: small, since every step moves it.
cdef double INTERCEPT_SIZE = 0.1


def take_steps(
    Features features, const Py_ssize_t[::1] order, const Py_ssize_t[::1] positive_in,
    const double[::1] own_weights, const double[::1] other_weights, double penalty, double size,
    bint has_intercept, double steps, current, average,
):
    """Visit the samples in `order`, updating `current` and `average`, (n_models, n_features + 1).

    Sample i is positive in the binary model positive_in[i]. That and the sample weights have the
    shape (n_samples,). `steps` came before, and the average weighs step t by t.
    """
    cdef double[:, ::1] v = current, u = average
    cdef const double[::1] norms = features.source.squared_norms
    cdef Py_ssize_t position, i, k, d = v.shape[1] - 1
    cdef double bias_squared = INTERCEPT_SIZE * size if has_intercept else 0
    # The weights are scale * v, and their weighted sum is u + pending * v, so a step stays sparse.
    cdef double scale = 1, pending = 0, rate, sign, slack, change
    average *= steps * (steps + 1) / 2
    with nogil:
        for position in range(order.shape[0]):
            i = order[position]
            steps += 1
            rate = 1 / (penalty * steps + size * sqrt(steps) / FIRST_RATE)
            scale /= 1 + rate * penalty
            for k in range(v.shape[0]):
                sign = 1 if positive_in[i] == k else -1
                slack = 1 - sign * (scale * row_dot(features, i, &v[k, 0]) + v[k, d])
                if slack > 0:
                    change = sign * min(
                        rate * (own_weights[i] if sign > 0 else other_weights[i]),
                        slack / (norms[features.index[i]] + bias_squared + 1e-300),
                    )
                    row_add(features, i, change / scale, &v[k, 0])
                    row_add(features, i, -pending * change / scale, &u[k, 0])
                    v[k, d] += change * bias_squared
                u[k, d] += steps * v[k, d]
            pending += steps * scale
    average[:, :d] += pending * current[:, :d]
    average /= steps * (steps + 1) / 2
    current[:, :d] *= scale


def losses_and_errors(
    const double[:, ::1] z, const Py_ssize_t[::1] positive_in, const double[::1] own_weights,
    const double[::1] other_weights,
):
    """Return the weighted sums of the hinge losses and of the wrong predictions.

    `z` is (n_models, n_samples), and the others are (n_samples,).
    """
    cdef double loss = 0, errors = 0
    cdef Py_ssize_t i, k, best
    with nogil:
        for i in range(z.shape[1]):
            best = 0
            for k in range(z.shape[0]):
                loss += (positive_in[i] == k) * own_weights[i] * max(1 - z[k, i], 0)
                loss += (positive_in[i] != k) * other_weights[i] * max(1 + z[k, i], 0)
                best = k if z[k, i] > z[best, i] else best
            best -= (z.shape[0] == 1) & (z[0, i] <= 0)
            errors += (best != positive_in[i]) * own_weights[i]
    return loss, errors
