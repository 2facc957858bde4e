"""The kernels of vectors as ONNX nodes. Each result has a column for each vector."""

import math
from collections.abc import Callable

import numpy as np

from svmkit._typing import Floats
from svmkit.kernels import Kernel, Product, Scaled, Sum
from svmkit.onnx._graph import TINY, Graph


def values(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    """Return those of a kernel that is made of built-in kernels of vectors."""
    if isinstance(kernel, Scaled):
        return g("Mul", values(g, kernel.kernel, X, vectors), kernel.weight)
    if isinstance(kernel, Sum | Product):
        parts = [values(g, part, X, vectors) for part in (kernel.k1, kernel.k2)]
        if isinstance(kernel, Product):
            return g("Mul", *parts)
        return g(
            "Add",
            *(g("Mul", *pair) for pair in zip(parts, map(float, kernel.weights), strict=True)),
        )
    if kernel.columns is not None:
        X = g.take(X, list(kernel.columns))
        vectors = vectors[:, list(kernel.columns)]
    return _FORMULAS[kernel._name](g, kernel, X, vectors)


def _inner(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    return g("Add", g("MatMul", X, kernel.gamma * vectors.T), kernel.coef0)


def _squared_distances(g: Graph, X: str, vectors: Floats) -> str:
    centre = np.median(vectors, axis=0)  # or an offset would swamp the distances
    X = g("Sub", X, centre)
    vectors = vectors - centre
    squares = g("Add", g.sum(g("Mul", X, X)), np.sum(vectors**2, axis=1))
    return g("Max", g("Sub", squares, g("MatMul", X, 2 * vectors.T)), 0.0)


def _rbf(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    return g("Exp", g("Mul", _squared_distances(g, X, vectors), -kernel.gamma))


def _matern(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    squares = g("Mul", _squared_distances(g, X, vectors), 4 * kernel.smoothness * kernel.gamma)
    r = g("Sqrt", squares)
    factor = g("Add", g("Add", r, 1.0), g("Mul", squares, (kernel.smoothness - 1.5) / 3))
    return g("Mul", factor, g("Exp", g("Neg", r)))


def _laplacian(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    distances = g.sum_over_features(lambda f, a, b: f("Abs", f("Sub", a, b)), X, vectors)
    return g("Exp", g("Mul", distances, -kernel.gamma))


def _chi2(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    def term(f: Callable[..., str], a: str, b: str) -> str:
        difference = f("Sub", a, b)
        return f(
            "Mul", difference, f("Div", difference, f("Max", f("Add", a, b), g.constant(TINY)))
        )

    return g("Exp", g("Mul", g.sum_over_features(term, X, vectors), -kernel.gamma))


def _cosine(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    lengths = np.maximum(np.linalg.norm(vectors, axis=1), TINY)
    unit = g("Div", X, g("Max", g("Sqrt", g.sum(g("Mul", X, X))), TINY))
    return g("MatMul", unit, vectors.T / lengths)


def _tanimoto(g: Graph, kernel: Kernel, X: str, vectors: Floats) -> str:
    shared = g("MatMul", X, vectors.T)
    union = g("Sub", g("Add", g.sum(g("Mul", X, X)), np.sum(vectors**2, axis=1)), shared)
    are_empty = g.doubles(g("Equal", union, 0.0))  # which makes two samples alike
    return g("Div", g("Add", shared, are_empty), g("Add", union, are_empty))


_FORMULAS: dict[str, Callable[[Graph, Kernel, str, Floats], str]] = {
    "linear": lambda g, kernel, X, vectors: g("MatMul", X, vectors.T),
    "poly": lambda g, kernel, *both: g("Pow", _inner(g, kernel, *both), float(kernel.degree)),
    "sigmoid": lambda g, kernel, *both: g("Tanh", _inner(g, kernel, *both)),
    "rbf": _rbf,
    "matern": _matern,
    "laplacian": _laplacian,
    "chi2": _chi2,
    "cosine": _cosine,
    "tanimoto": _tanimoto,
    "wave": lambda g, kernel, X, vectors: g(
        "Sin", g("Add", g("MatMul", X, math.tau * vectors.T), math.tau / 8)
    ),
}
