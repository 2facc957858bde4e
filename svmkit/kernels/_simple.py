"""The kernels that are not made of others."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from svmkit import _validation as rules
from svmkit._docs import with_shared_docs
from svmkit._gram.specs import Term, vector_kernel
from svmkit._gram.vector import VectorKernel
from svmkit.kernels._algebra import Kernel, Sample


def _positions(columns: Any, sample: Sample) -> tuple[int, ...] | None:
    """Return the places of the columns that the user chose, in any of the usual ways."""
    if columns is None:
        return None
    shape = sample.X.shape if hasattr(sample.X, "shape") else np.array(sample.X[:1], object).shape
    if len(shape) != 2:
        raise ValueError(f"columns={columns!r} needs a table, but X has no columns.")
    chosen = columns if isinstance(columns, slice) else np.atleast_1d(columns)
    if not isinstance(chosen, slice) and any(isinstance(name, str) for name in chosen):
        names = [] if sample.names is None else list(sample.names)
        if missing := [name for name in chosen.tolist() if name not in names]:
            cause = "X has no such columns" if names else "names need a data frame as X"
            raise ValueError(f"The kernel's columns include {missing}, but {cause}.")
        return tuple(map(names.index, chosen))
    try:
        places = np.arange(shape[1])[chosen].tolist()
    except (IndexError, TypeError):
        places = []
    if not places or np.ndim(places) != 1:
        raise ValueError(f"columns={columns!r} does not select from the {shape[1]} columns of X.")
    return tuple(places)


class _OfVectors(Kernel):
    _rules: ClassVar = {**rules.KERNEL_RULES, "gamma": rules.KERNEL_RULES["gamma"] | rules.NONE}
    _name: ClassVar[str]

    def __init__(self, *, columns: Any = None) -> None:
        self.columns = columns

    def _build(self, sample: Sample) -> Term:
        gamma = getattr(self, "gamma", None)
        degree = getattr(self, "degree", 1)
        if gamma == "scale" and sample.counts is None:
            raise ValueError(
                "gamma='scale' depends on the training rows, so it cannot be used in kernel(X, Y). "
                "Give gamma as a number."
            )
        term = Term(VectorKernel(self._name), _positions(self.columns, sample))
        X = term.features(sample.X)
        coef0 = getattr(self, "coef0", 0)
        kernel = vector_kernel(self._name, gamma, degree, coef0, X, sample.counts)
        return term._replace(kernel=kernel)


class _Radial(_OfVectors):
    def __init__(self, gamma: str | float | None = None, *, columns: Any = None) -> None:
        self.gamma = gamma
        self.columns = columns


@with_shared_docs
class Linear(_OfVectors):
    """The inner product ``x . y``.

    Parameters
    ----------
    {columns}
    """

    _name = "linear"


@with_shared_docs
class Polynomial(_OfVectors):
    """``(gamma * x . y + coef0) ** degree``.

    Parameters
    ----------
    degree : int, default=3
        The power.
    {gamma}
    coef0 : float, default=1.0
        The constant term.
    {columns}
    """

    _name = "poly"

    def __init__(
        self,
        degree: int = 3,
        gamma: str | float | None = None,
        coef0: float = 1.0,
        *,
        columns: Any = None,
    ) -> None:
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.columns = columns


@with_shared_docs
class RBF(_Radial):
    """The Gaussian kernel ``exp(-gamma * sum((x - y) ** 2))``.

    Parameters
    ----------
    {gamma}
    {columns}

    Examples
    --------
    >>> from svmkit.kernels import RBF
    >>> RBF(gamma=0.5)([[0], [2]]).round(3).tolist()
    [[1.0, 0.135], [0.135, 1.0]]
    """

    _name = "rbf"


@with_shared_docs
class Laplacian(_Radial):
    """``exp(-gamma * sum(abs(x - y)))``. Its "scale" has ``X.std()`` in place of ``X.var()``.

    Parameters
    ----------
    {gamma}
    {columns}
    """

    _name = "laplacian"


@with_shared_docs
class Sigmoid(_OfVectors):
    """``tanh(gamma * x . y + coef0)``, which is not positive semidefinite.

    Parameters
    ----------
    {gamma}
    coef0 : float, default=1.0
        The constant term.
    {columns}
    """

    _name = "sigmoid"

    def __init__(
        self, gamma: str | float | None = None, coef0: float = 1.0, *, columns: Any = None
    ) -> None:
        self.gamma = gamma
        self.coef0 = coef0
        self.columns = columns


@with_shared_docs
class Cosine(_OfVectors):
    """``x . y / (|x| * |y|)``, and 0 if either row is zero.

    Parameters
    ----------
    {columns}
    """

    _name = "cosine"


@with_shared_docs
class Tanimoto(_OfVectors):
    """``x . y / (x . x + y . y - x . y)``, and 1 if both rows are zero.

    On binary fingerprints, dense or sparse, it is the Jaccard similarity.

    Parameters
    ----------
    {columns}
    """

    _name = "tanimoto"


class Spectrum(Kernel):
    """The inner product of two strings' counts of each substring of ``k`` characters.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings. Case and spaces count, and a shorter string has none.
    normalize : bool, default=True
        Whether to take the cosine of the counts, so that the strings' lengths do not matter.
    columns : int or str, default=None
        The column that holds the strings, if X is a table. None expects a sequence of strings.

    Examples
    --------
    >>> from svmkit.kernels import Spectrum
    >>> Spectrum(k=2, normalize=False)(["GATTA", "ATAT"]).tolist()
    [[4.0, 3.0], [3.0, 5.0]]
    """

    _rules: ClassVar = {"k": rules.integer(1), "normalize": rules.BOOLEAN}

    def __init__(self, k: int = 3, normalize: bool = True, *, columns: Any = None) -> None:
        self.k = k
        self.normalize = normalize
        self.columns = columns

    def _reads_text(self) -> bool:
        return True

    def _build(self, sample: Sample) -> Term:
        columns = _positions(self.columns, sample)
        if columns is not None and len(columns) > 1:
            raise ValueError("A Spectrum kernel reads one column. For several, add one for each.")
        return Term(VectorKernel("cosine" if self.normalize else "linear"), columns, int(self.k))
