"""From samples to each binary model's margin, in float64.

ONNX's own SVM operators store float32 and know only LIBSVM's votes, so these are plain operators.
"""

from itertools import pairwise

import numpy as np

from svmkit._data.collection import dense
from svmkit._interchange.exporting import refusal
from svmkit._model import packed
from svmkit._model.expansion import KernelExpansion
from svmkit._model.model import LinearWeights
from svmkit._typing import Floats, Matrix
from svmkit.onnx import _kernels
from svmkit.onnx._graph import Graph


def margins(g: Graph, function: KernelExpansion | LinearWeights, X: str) -> str:
    """Return a column for each binary model."""
    if isinstance(function, LinearWeights):
        return g("Add", g("MatMul", X, _stored(g, function.coef).T), function.intercept)
    kernel = function.kernel
    if not (kernel._is_of_vectors or kernel._name == "precomputed"):
        shown = getattr(kernel, "function", kernel)
        raise refusal(g.model, "ONNX", f"its kernel {shown!r} is no built-in kernel of vectors")
    if not function.size:
        sums = g("Mul", g.take(X, [0]), np.zeros(len(function.intercept)))
    elif kernel._is_linear:
        weights = function.linear_weights(None) if function.weights is None else function.weights
        sums = g("MatMul", X, _stored(g, weights).T)
    elif kernel._name == "precomputed":
        sums = _per_model(g, function, g.take(X, function.vectors))
    else:
        sums = _per_model(g, function, _kernels.values(g, kernel, X, _stored(g, function.vectors)))
    return g("Add", sums, np.array(function.intercept))


def _stored(g: Graph, matrix: Matrix) -> Floats:
    g.check_room(matrix.shape)
    return np.atleast_2d(dense(matrix))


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
