"""What every kernel object can do: be called, added, multiplied and scaled."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from svmkit import _validation as rules
from svmkit._data.collection import as_collection, count
from svmkit._gram.binding import Basis
from svmkit._gram.specs import Blend, Term
from svmkit._gram.vector import VectorKernel
from svmkit._threads import Workers
from svmkit._typing import Floats


class Sample(NamedTuple):
    """The data that a kernel's parameters are resolved on."""

    X: Any
    names: Sequence[str] | None  # of its columns
    counts: Floats | None  # of its rows; None if they are not training rows


class Kernel(BaseEstimator):
    """The base of the kernel objects. ``a + b``, ``a * b`` and ``2.0 * a`` are kernels too."""

    _rules: ClassVar[dict[str, rules.Rule]] = {}

    def __call__(self, X: Any, Y: Any = None) -> np.ndarray:
        """Return the kernel matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_x, n_features), or list of str
            The samples. Two single vectors give a single value.
        Y : {array-like, sparse matrix} of shape (n_y, n_features), or list of str, default=None
            The samples to pair them with. None is X.

        Returns
        -------
        ndarray of shape (n_x, n_y)
            The kernel values, in float64.
        """
        if Y is not None and not self._reads_text() and _is_vector(X) and _is_vector(Y):
            return self([X], [Y])[0, 0]
        names = getattr(X, "columns", None)
        if names is not None and list(getattr(Y, "columns", names)) != list(names):
            raise ValueError("X and Y must have the same columns, in the same order.")
        X = self._checked(X)
        Y = X if Y is None else self._checked(Y)
        widths = [data.shape[1] for data in (X, Y) if len(getattr(data, "shape", ())) == 2]
        if len(set(widths)) > 1:
            raise ValueError(f"X has {widths[0]} features, but Y has {widths[1]}.")
        if not count(X) or not count(Y):
            raise ValueError("A kernel matrix needs at least one sample on each side.")
        kernel = self._resolved(Sample(X, names, np.ones(count(X)) if Y is X else None))
        with Workers(None) as workers:
            basis = Basis(kernel, X, count(X))
            gram = basis.against(Y, workers)
            rows = np.arange(count(Y))
            matrix = gram.square(rows, False) if Y is X else gram.block(rows, basis.sources, False)
            if not np.isfinite(matrix.sum()):
                raise ValueError("The kernel overflows float64 on this data. Scale the features.")
        return matrix

    def _checked(self, X: Any) -> Any:
        if self._reads_text():
            return as_collection(X)
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "order": "C"}
        return rules.canonical(check_array(rules.canonical(X), **options))

    def _reads_text(self) -> bool:
        return any(part._reads_text() for part in vars(self).values() if isinstance(part, Kernel))

    def _resolved(self, sample: Sample) -> VectorKernel | Term | Blend:
        """Return the kernel with every parameter checked and fixed."""
        kernel = self._as_part(sample)
        return kernel.kernel if isinstance(kernel, Term) and kernel[1:] == (None, 0) else kernel

    def _as_part(self, sample: Sample) -> Term | Blend:
        rules.check_values(type(self).__name__, vars(self), self._rules)
        return self._build(sample)

    def _build(self, sample: Sample) -> Term | Blend:
        raise TypeError("To define a kernel of your own, pass a function of two collections.")

    def __add__(self, other: Kernel) -> Kernel:
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __radd__(self, other: int) -> Kernel:
        return self if isinstance(other, int) and other == 0 else NotImplemented  # for `sum`

    def __mul__(self, other: Kernel | float) -> Kernel:
        if isinstance(other, Real):
            return Scaled(self, float(other))
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(
            np.array_equal(value, vars(other)[name]) for name, value in vars(self).items()
        )

    def __hash__(self) -> int:
        return hash(type(self))  # the parameters can change


def _is_vector(X: Any) -> bool:
    if hasattr(X, "ndim"):
        return bool(X.ndim == 1)
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], Real)


_KERNEL = rules.Rule(lambda value: isinstance(value, Kernel), "a kernel from svmkit.kernels")
_WEIGHTS = rules.Rule(
    lambda pair: np.shape(pair) == (2,) and all(map(rules.NON_NEGATIVE.accepts, pair)),
    "two finite numbers of at least 0",
)


def _blend(parts: list[Kernel], weights: Sequence[float], is_product: bool, data: Sample) -> Blend:
    """Fold the parts' own scales into the weights, which saves each a pass."""
    resolved = [part._as_part(data) for part in parts]
    factors = list(map(float, weights))
    for index, part in enumerate(resolved):
        if isinstance(part, Blend) and len(part.parts) == 1:
            resolved[index] = part.parts[0]
            factors[index] = factors[index] * part.weights[0]
    return Blend(tuple(resolved), tuple(factors), is_product)


def _factor(kernel: Any) -> str:
    return f"({kernel!r})" if isinstance(kernel, Sum) else repr(kernel)


class Sum(Kernel):
    """``weights[0] * k1 + weights[1] * k2``, which ``k1 + k2`` makes.

    Parameters
    ----------
    k1, k2 : Kernel
        The terms.
    weights : pair of float, default=(1, 1)
        Their weights, neither below zero.

    Examples
    --------
    >>> from svmkit.kernels import RBF, Linear
    >>> (RBF() + Linear()).set_params(k1__gamma=0.5, weights=(1, 0.1))
    RBF(gamma=0.5) + 0.1 * Linear()
    """

    _rules: ClassVar = {"k1": _KERNEL, "k2": _KERNEL, "weights": _WEIGHTS}

    def __init__(self, k1: Kernel, k2: Kernel, weights: Sequence[float] = (1, 1)) -> None:
        self.k1 = k1
        self.k2 = k2
        self.weights = weights

    def _build(self, sample: Sample) -> Blend:
        return _blend([self.k1, self.k2], self.weights, False, sample)

    def __repr__(self) -> str:
        if not _WEIGHTS.accepts(self.weights):
            return f"Sum({self.k1!r}, {self.k2!r}, weights={self.weights!r})"
        parts = zip((self.k1, self.k2), self.weights, strict=True)
        return " + ".join(repr(part if w == 1 else Scaled(part, w)) for part, w in parts)


class Product(Kernel):
    """The product of two kernels, which ``k1 * k2`` makes.

    Parameters
    ----------
    k1, k2 : Kernel
        The factors.
    """

    _rules: ClassVar = {"k1": _KERNEL, "k2": _KERNEL}

    def __init__(self, k1: Kernel, k2: Kernel) -> None:
        self.k1 = k1
        self.k2 = k2

    def _build(self, sample: Sample) -> Blend:
        return _blend([self.k1, self.k2], (1, 1), True, sample)

    def __repr__(self) -> str:
        return f"{_factor(self.k1)} * {_factor(self.k2)}"


class Scaled(Kernel):
    """A multiple of a kernel, which ``weight * kernel`` makes.

    Parameters
    ----------
    kernel : Kernel
        The kernel.
    weight : float, default=1.0
        The factor, not below zero.
    """

    _rules: ClassVar = {"kernel": _KERNEL, "weight": rules.NON_NEGATIVE}

    def __init__(self, kernel: Kernel, weight: float = 1.0) -> None:
        self.kernel = kernel
        self.weight = weight

    def _build(self, sample: Sample) -> Blend:
        return _blend([self.kernel], [self.weight], False, sample)

    def __repr__(self) -> str:
        return f"{self.weight} * {_factor(self.kernel)}"
