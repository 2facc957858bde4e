"""What the estimators with a kernel share: its parameters, and their vectors as a model."""

import operator
import warnings
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from svmkit import _validation as rules
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import arrays_of, dense_floats, for_user, make_read_only
from svmkit._fit.svm import KernelMatrix
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Matrix
from svmkit.kernels._algebra import Kernel, KernelInput, as_plain_data, from_plain_data
from svmkit.kernels._basis import Basis
from svmkit.kernels._naming import as_kernel
from svmkit.kernels._supplied import Precomputed

KERNEL_RULES = {
    **rules.COMMON_RULES,
    **rules.KERNEL_RULES,
    "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
    | rules.Rule(
        lambda kernel: callable(kernel) and not isinstance(kernel, type),
        "a kernel object such as RBF(), or a function",
    ),
    "cache_size": rules.POSITIVE,
}


class _KnownBasis(NamedTuple):
    basis: Basis
    stored_kernel: dict[str, Any]
    arrays: tuple[Any, ...]


# Beside the estimators, so that a prediction changes nothing in them or in their pickles.
_BASES: WeakKeyDictionary[Estimator, _KnownBasis] = WeakKeyDictionary()


def kernel_of(estimator: Estimator) -> Kernel:
    """Return the kernel that the parameters `kernel`, `gamma`, `degree` and `coef0` stand for."""
    if isinstance(estimator.kernel, Kernel) and estimator.gamma not in ("scale", None):
        warnings.warn("gamma has no effect on a kernel object. Set kernel__gamma.", stacklevel=2)
    return as_kernel(estimator.kernel, estimator.gamma, estimator.degree, estimator.coef0)


def resolved(
    estimator: Estimator, kernel: Kernel, X: Collection, sample_weight: Floats
) -> tuple[Kernel, Collection]:
    """Return the kernel with its parameters fixed, and X in the form that is quickest to read."""
    X = X if kernel._reads_objects else densified_if_cheap(X)
    names = getattr(estimator, "feature_names_in_", None)
    return kernel._resolved(KernelInput(X, names, sample_weight)), X


def fitted_gamma(estimator: Estimator) -> float:
    """The number that the kernel's ``gamma`` became in the fit. Read-only."""
    stored = vars(estimator)
    gamma = stored.get("_kernel", {}).get("gamma", stored.get("_gamma"))
    if gamma is None:
        raise AttributeError("gamma_ is only available after a fit with a kernel that has a gamma")
    return gamma


def kernel_matrix(
    estimator: Estimator,
    kernel: Kernel,
    X: Collection,
    sample_weight: Floats,
    workers: Workers,
    centred: bool = False,
) -> KernelMatrix:
    """Return the matrix on the samples that have weight. See `Kernel._gram` for `centred`."""
    kernel, quickest = resolved(estimator, kernel, X, sample_weight)
    gram = kernel._gram(quickest, sample_weight.nonzero()[0], workers, centred)
    return KernelMatrix(kernel, X, gram)


def published_vectors(estimator: Estimator, basis: Basis) -> Collection:
    """Store the kernel in the estimator, and return the vectors for an attribute."""
    estimator._kernel = as_plain_data(basis.kernel)
    return basis.vectors if basis.kernel._reads_objects else for_user(basis.vectors)


def checked_expansion(
    estimator: Estimator,
    vectors: Collection,
    coef: Matrix,
    intercept: Floats,
    class_bounds: Indices | None = None,
    support: Support | None = None,
    weights: Matrix = None,
) -> KernelExpansion:
    """Return the model in these attributes, which the user may have assigned in any form."""
    expansion = KernelExpansion(
        _basis(estimator, vectors),
        dense_floats(coef, "dual_coef_"),
        np.array(intercept, np.float64, ndmin=1),
        class_bounds,
        support,
        weights,
    )
    estimator._require_agreement(expansion.is_consistent(getattr(estimator, "n_features_in_", 0)))
    return expansion


def _basis(estimator: Estimator, vectors: Collection) -> Basis:
    """Check the vectors on first use. From then on they may be replaced, but not edited."""
    known = _BASES.get(estimator)
    if (
        known is not None
        and known.stored_kernel is estimator._kernel
        and known.basis.vectors is vectors
        and all(map(operator.is_, known.arrays, arrays_of(vectors), strict=False))
        and not any(isinstance(a, np.ndarray) and a.flags.writeable for a in known.arrays)
    ):
        return known.basis
    kernel = from_plain_data(estimator._kernel)
    if isinstance(kernel, Precomputed):
        return Basis(kernel, np.asarray(vectors).astype(np.intp, casting="same_kind", copy=False))
    if not kernel._reads_objects:
        vectors = rules.canonical(vectors, "The matrix of vectors")
        if sparse.issparse(vectors):
            vectors = vectors.astype(np.float64, copy=False)
        else:
            vectors = np.asarray(vectors, np.float64)
        estimator._require_agreement(np.isfinite(arrays_of(vectors)[0]).all())
    make_read_only(vectors)
    _BASES[estimator] = _KnownBasis(Basis(kernel, vectors), estimator._kernel, arrays_of(vectors))
    return _BASES[estimator].basis
