"""Platt's sigmoid, by Newton's method on its slope and bias."""

from libc.math cimport INFINITY, exp, fabs, log, log1p, sqrt
from libc.string cimport memset

import numpy as np

# In log-odds per standard deviation: flat, yet it ranks samples as their margins do.
cdef double LEAST_SLOPE = 1e-6

ctypedef struct Point:
    double slope, bias, loss
    double[2] gradient
    double[3] hessian


def fit_sigmoid(const double[:] margins, const double[:] y, const double[:] weights):
    """Return A < 0 and B for P(y > 0) = 1 / (1 + exp(A * margin + B)).

    The targets are Platt's: each side is smoothed as if one more sample of the other had been seen.
    """
    cdef double[:, ::1] samples = np.empty((y.shape[0], 3))  # standard margin, target, share
    cdef double[2] sides = [0, 0]
    cdef double[2] counts = [0, 0]
    cdef double total, centre = 0, spread = 0, prior = 0, covariance = 0
    cdef Py_ssize_t i
    cdef Point point
    with nogil:
        for i in range(y.shape[0]):
            sides[y[i] > 0] += weights[i]
            counts[y[i] > 0] += 1
        total = sides[0] + sides[1]
        for i in range(2):
            # Weights that sum to less than their count are a normalisation, not a lack of evidence.
            sides[i] = max(sides[i], counts[i])
        for i in range(y.shape[0]):
            samples[i, 1] = (sides[1] + 1) / (sides[1] + 2) if y[i] > 0 else 1 / (sides[0] + 2)
            samples[i, 2] = weights[i] / total
            centre += samples[i, 2] * margins[i]
        for i in range(y.shape[0]):
            spread += samples[i, 2] * (margins[i] - centre) ** 2
        spread = sqrt(spread) if sqrt(spread) > 1e-12 * fabs(centre) else INFINITY
        for i in range(y.shape[0]):
            samples[i, 0] = (margins[i] - centre) / spread
            prior += samples[i, 2] * samples[i, 1]
            covariance += samples[i, 2] * samples[i, 1] * samples[i, 0]
        point.slope = 0
        point.bias = log(prior / (1 - prior))
        # The loss is convex, so its best slope is positive just when it falls from a slope of zero.
        if covariance > LEAST_SLOPE:
            point = minimum(samples, evaluated(samples, 0, point.bias))
    point.slope = max(point.slope, LEAST_SLOPE) / spread
    return -point.slope, point.slope * centre - point.bias


cdef Point minimum(double[:, ::1] samples, Point point) noexcept nogil:
    cdef double determinant, along_slope, along_bias
    cdef double* g = point.gradient
    cdef double* h = point.hessian
    cdef Point trial
    for _ in range(100):
        determinant = h[0] * h[2] - h[1] * h[1]
        along_slope = (h[2] * g[0] - h[1] * g[1]) / determinant
        along_bias = (h[0] * g[1] - h[1] * g[0]) / determinant
        if not determinant > 0:
            break
        if g[0] * along_slope + g[1] * along_bias < 1e-11:
            point.slope = point.slope - along_slope
            point.bias = point.bias - along_bias
            break
        trial = evaluated(samples, point.slope - along_slope, point.bias - along_bias)
        while trial.loss > point.loss:
            along_slope = along_slope / 2
            along_bias = along_bias / 2
            trial = evaluated(samples, point.slope - along_slope, point.bias - along_bias)
        point = trial
    return point


cdef Point evaluated(double[:, ::1] samples, double slope, double bias) noexcept nogil:
    cdef Point point
    cdef double x, z, small, p, miss, curvature
    cdef Py_ssize_t i
    memset(&point, 0, sizeof(Point))
    point.slope = slope
    point.bias = bias
    for i in range(samples.shape[0]):
        x = samples[i, 0]
        z = slope * x + bias
        small = exp(-fabs(z))
        p = (1 if z > 0 else small) / (1 + small)
        miss = samples[i, 2] * (p - samples[i, 1])
        curvature = samples[i, 2] * (p * (1 - p) + 1e-12)
        point.loss += samples[i, 2] * (max(z, 0) + log1p(small) - z * samples[i, 1])
        point.gradient[0] += miss * x
        point.gradient[1] += miss
        point.hessian[0] += curvature * x * x
        point.hessian[1] += curvature * x
        point.hessian[2] += curvature
    return point
