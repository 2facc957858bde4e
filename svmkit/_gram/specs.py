"""Kernels with every parameter resolved, and their form in a stored model."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from sklearn.utils import check_array

from svmkit._data.layout import densified_if_cheap, variance
from svmkit._data.spectrum import kmer_counts
from svmkit._gram.vector import VectorKernel
from svmkit._typing import Matrix
from svmkit._validation import canonical


class Term(NamedTuple):
    """A kernel of some columns, or with `k` of the k-mer counts of strings."""

    kernel: VectorKernel
    columns: tuple[int, ...] | None
    k: int = 0

    def features(self, X: Any) -> Matrix:
        """Return the vectors that the kernel sees, from numbers or from a table with text."""
        if self.columns is not None:
            X = X.iloc if hasattr(X, "iloc") else X if hasattr(X, "shape") else np.array(X, object)
            X = X[:, self.columns[0] if self.k else list(self.columns)]
        if self.k:
            return kmer_counts(np.ravel(X) if getattr(X, "shape", ())[1:] == (1,) else X, self.k)
        if not (isinstance(X, np.ndarray) and X.dtype in (np.float64, np.float32) and X.ndim == 2):
            X = canonical(check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32]))
        elif not np.isfinite(X).all():
            raise ValueError("Input X contains NaN or infinity.")
        X = densified_if_cheap(X)
        return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X


class Blend(NamedTuple):
    """The sum, or the product, of each part times its weight."""

    parts: tuple[Term | Blend, ...]
    weights: tuple[float, ...]
    is_product: bool


Kernel: TypeAlias = VectorKernel | Term | Blend | Literal["precomputed"] | Callable[[Any, Any], Any]


def terms(kernel: Kernel) -> Iterator[Term]:
    if isinstance(kernel, Term):
        yield kernel
    elif isinstance(kernel, Blend):
        for part in kernel.parts:
            yield from terms(part)


def reads_objects(kernel: Kernel) -> bool:
    """Whether its samples need not be rows of numbers."""
    return callable(kernel) or any(term.k for term in terms(kernel))


def vector_kernel(
    name: str, gamma: str | float | None, degree: int, coef0: float, X: Matrix, counts: Any
) -> VectorKernel:
    """Return the kernel that these parameters name, for each row of X counted `counts` times."""
    if gamma in ("auto", None) or name in ("linear", "cosine", "tanimoto"):
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        rows = np.flatnonzero(counts)
        with np.errstate(over="ignore", invalid="ignore"):
            spread = variance(X, rows, counts[rows])
        if not math.isfinite(spread):
            raise ValueError("The variance of X overflows float64. Scale the features.")
        spread = math.sqrt(spread) if name == "laplacian" else spread  # in its distance's units
        gamma = 1 / (X.shape[1] * spread) if spread else 1
    return VectorKernel(name, float(gamma or 0), int(degree), float(coef0))


def stored(kernel: Kernel) -> dict[str, Any]:
    """Return the kernel as plain data, which no renaming of our classes can outdate."""
    if isinstance(kernel, Blend):
        return {"name": "blend", **kernel._asdict(), "parts": list(map(stored, kernel.parts))}
    if isinstance(kernel, Term):
        return {"name": "term", **kernel._asdict(), "kernel": stored(kernel.kernel)}
    return kernel._asdict() if isinstance(kernel, VectorKernel) else {"name": kernel}


def restored(plain: dict[str, Any]) -> Any:
    """Undo `stored`."""
    if "parts" in plain:
        return Blend(tuple(map(restored, plain["parts"])), plain["weights"], plain["is_product"])
    if "kernel" in plain:
        return Term(restored(plain["kernel"]), plain["columns"], plain["k"])
    return VectorKernel(**plain) if "gamma" in plain else plain["name"]
