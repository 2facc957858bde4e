"""From samples to each binary model's margin, in float64.

ONNX's own SVM operators store float32 and know only LIBSVM's votes, so these are plain operators.
"""

from itertools import pairwise

import numpy as np
from sklearn.base import BaseEstimator

from svmkit._data.collection import dense
from svmkit._interchange.exporting import refusal, standard_name
from svmkit._model import packed
from svmkit._model.expansion import KernelExpansion
from svmkit._model.model import LinearWeights
from svmkit._typing import Floats, Matrix
from svmkit.kernels import Kernel
from svmkit.onnx._graph import Graph

_MOST_BYTES = 2**31  # of a protobuf message


def margins(
    g: Graph, estimator: BaseEstimator, function: KernelExpansion | LinearWeights, X: str
) -> str:
    """Return a column for each binary model."""
    if isinstance(function, LinearWeights):
        sums = g("MatMul", X, _stored(estimator, function.coef).T)
    elif (name := standard_name(estimator, function.kernel, "ONNX")) == "linear":
        sums = g("MatMul", X, _stored(estimator, estimator.coef_).T)
    elif not function.size:
        sums = g("MatMul", X, np.zeros((estimator.n_features_in_, len(function.intercept))))
    elif name == "precomputed":
        sums = _per_model(g, function, g.take(X, function.vectors))
    else:
        values = _values(g, function.kernel, X, _stored(estimator, function.vectors))
        sums = _per_model(g, function, values)
    return g("Add", sums, np.array(function.intercept))


def _stored(estimator: BaseEstimator, matrix: Matrix) -> Floats:
    if 8 * np.prod(matrix.shape, dtype=float) >= _MOST_BYTES:
        reason = f"its {matrix.shape} values, stored densely, pass the 2 GB that a file can hold"
        raise refusal(estimator, "ONNX", reason)
    return np.atleast_2d(dense(matrix))


def _values(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    """Return the kernel's values, with a column for each vector."""
    if kernel._name == "rbf":
        centre = np.median(vectors, axis=0)  # or an offset would swamp the distances
        X = g("Sub", X, centre)
        vectors = vectors - centre
        exponent = g("Sub", g("MatMul", X, 2 * vectors.T), g.sum(g("Mul", X, X)))
        exponent = g("Min", g("Sub", exponent, np.sum(vectors**2, axis=1)), 0.0)
        return g("Exp", g("Mul", exponent, kernel.gamma))
    inner = g("Add", g("MatMul", X, kernel.gamma * vectors.T), kernel.coef0)
    return g("Pow", inner, float(kernel.degree)) if kernel._name == "poly" else g("Tanh", inner)


def _per_model(g: Graph, basis: KernelExpansion, values: str) -> str:
    if basis.class_bounds is None:
        return g("MatMul", values, basis.coef.T)
    # By class, as they are packed: a matrix of vectors by pairs would grow with k squared.
    k = len(basis.class_bounds) - 1
    parts = [
        g("MatMul", g("Slice", values, [start], [stop], [1]), basis.coef[:, start:stop].T)
        if start < stop
        else g("MatMul", g.take(values, [0]), np.zeros((1, k - 1)))
        for start, stop in pairwise(basis.class_bounds)
    ]
    sums = g("Concat", *parts, axis=1)
    first, last = packed.pairs(k)
    sides = (first, last), (last, first)
    return g("Add", *(g.take(sums, a * (k - 1) + packed.row_against(a, b)) for a, b in sides))
