"""From rows to each machine's margin, in float64.

ONNX's own SVM operators store float32 and know only LIBSVM's votes, so these are plain operators.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._gram.vector import VectorKernel
from svmkit._interchange.exporting import refusal, standard_kernel
from svmkit._interchange.machines import dense
from svmkit._model.expansion import Expansion
from svmkit._typing import Floats, Matrix
from svmkit.onnx._graph import Graph

_MOST_BYTES = 2**31  # of a protobuf message


def margins(g: Graph, model: Any, X: str) -> str:
    """Return a column for each machine."""
    kernel = standard_kernel(model, "ONNX") if isinstance(model, KernelEstimator) else None
    if hasattr(model, "coef_"):
        sums = g("MatMul", X, _stored(model, model.coef_).T)
    else:
        basis = model._expansion()
        if not basis.size:
            sums = g("MatMul", X, np.zeros((model.n_features_in_, len(basis.intercept))))
        elif kernel is None:
            sums = _per_machine(g, basis, g.take(X, basis.vectors))
        else:
            sums = _per_machine(g, basis, _values(g, kernel, X, _stored(model, basis.vectors)))
    return g("Add", sums, np.asarray(model.intercept_, float))


def _stored(model: Any, matrix: Matrix) -> Floats:
    if 8 * np.prod(matrix.shape, dtype=float) >= _MOST_BYTES:
        reason = f"its {matrix.shape} values, stored densely, pass the 2 GB that a file can hold"
        raise refusal(model, "ONNX", reason)
    return np.atleast_2d(dense(matrix))


def _values(g: Graph, kernel: VectorKernel, X: str, vectors: Floats) -> str:
    """Return the kernel's values, with a column for each vector."""
    if kernel.name == "rbf":
        centre = np.median(vectors, axis=0)  # or an offset would swamp the distances
        X = g("Sub", X, centre)
        vectors = vectors - centre
        exponent = g("Sub", g("MatMul", X, 2 * vectors.T), g.sum(g("Mul", X, X)))
        exponent = g("Min", g("Sub", exponent, np.sum(vectors**2, axis=1)), 0.0)
        return g("Exp", g("Mul", exponent, kernel.gamma))
    inner = g("Add", g("MatMul", X, kernel.gamma * vectors.T), kernel.coef0)
    return g("Pow", inner, float(kernel.degree)) if kernel.name == "poly" else g("Tanh", inner)


def _per_machine(g: Graph, basis: Expansion, values: str) -> str:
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
    sums, (first, last) = g("Concat", *parts, axis=1), np.triu_indices(k, 1)
    return g("Add", g.take(sums, first * (k - 1) + last - 1), g.take(sums, last * (k - 1) + first))
