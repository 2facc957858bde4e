"""What every estimator with a kernel shares: the data that it takes, and the kernel it fixes."""

from __future__ import annotations

import copy
import operator
import warnings
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length, get_tags
from sklearn.utils.validation import validate_data

from svmkit import _validation as rules
from svmkit._data.collection import as_collection, count, take
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.inputs import arrays_of, dense_floats, make_read_only, users_sparse
from svmkit._estimators.predicting import MarginEstimator
from svmkit._fit.progress import Progress
from svmkit._gram import specs
from svmkit._gram.base import Gram
from svmkit._gram.binding import Basis, training_gram
from svmkit._gram.specs import Kernel
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import KernelPredictor, Predictor
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices
from svmkit.kernels._algebra import Kernel as KernelObject
from svmkit.kernels._algebra import Sample

# Beside the estimators, so that a prediction changes nothing in them or in their pickles.
_BASES: WeakKeyDictionary[KernelModel, tuple[Basis, tuple[Any, ...]]] = WeakKeyDictionary()


class KernelModel(MarginEstimator):
    """A subclass's fit stores its kernel in `_kernel`, and it predicts from its `_expansion`."""

    _rules: ClassVar = {
        **rules.COMMON_RULES,
        **rules.KERNEL_RULES,
        "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
        | rules.Rule(
            lambda kernel: callable(kernel) and not isinstance(kernel, type),
            "a kernel object such as RBF(), or a function",
        ),
        "cache_size": rules.POSITIVE,
    }
    _kernel: dict[str, Any]
    kernel: Any
    degree: int
    gamma: Any
    coef0: float

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _reads_objects(self) -> bool:
        kernel = self.kernel
        return kernel._reads_text() if isinstance(kernel, KernelObject) else callable(kernel)

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats]:
        target = get_tags(self).target_tags
        if self._reads_objects():
            if target.required:
                y = validate_data(self, y=y, multi_output=target.multi_output)
            self.__dict__.pop("n_features_in_", None)  # objects need not have features
            X = self._validate(as_collection(X), skip_check_array=True)
            if not hasattr(X, "shape"):  # the length of a list's first sample is no rule for others
                self.__dict__.pop("n_features_in_", None)
            if not count(X):
                raise ValueError("X is empty: there is nothing to fit.")
            check_consistent_length(X, y)
        elif self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported; pass X.toarray().")
        elif y is None:
            X = self._validate(X, None if target.required else "no_validation", order="C")
        else:
            X, y = self._validate(X, y, order="C", multi_output=target.multi_output)
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square, but X is {X.shape}.")
        return X, y, rules.checked_sample_weight(sample_weight, count(X))

    def _resolved_kernel(self, X: Any, counts: Floats) -> Kernel:
        """Return the kernel for checked rows that each count so many times."""
        if isinstance(self.kernel, KernelObject):
            if self.gamma not in ("scale", None):
                warnings.warn(
                    "gamma has no effect on a kernel object. Set kernel__gamma.", stacklevel=2
                )
            names = getattr(self, "feature_names_in_", None)
            return self.kernel._resolved(Sample(X, names, counts))
        if self.kernel == "precomputed" or callable(self.kernel):
            return self.kernel
        return specs.vector_kernel(self.kernel, self.gamma, self.degree, self.coef0, X, counts)

    def _fix_kernel(self, X: Any, counts: Floats) -> tuple[Kernel, Any]:
        """Resolve and store the kernel. Return it, with X in the form that is quickest to read."""
        X = X if self._reads_objects() else densified_if_cheap(X)
        kernel = self._resolved_kernel(X, counts)
        self._kernel = specs.stored(kernel)
        return kernel, X

    def _training_gram(self, X: Any, counts: Floats, balanced: bool, progress: Progress) -> Gram:
        """Fix the kernel, and return its matrix on the rows that count. See `training_gram`."""
        kernel, X = self._fix_kernel(X, counts)
        return training_gram(kernel, X, np.flatnonzero(counts), progress.workers, balanced)

    def _fitted_kernel(self) -> Kernel:
        return specs.restored(self._kernel)

    def _copy_of_rows(self, X: Any, rows: Indices) -> Any:
        """Return these training rows as a basis: for a precomputed kernel, their places."""
        if self.kernel == "precomputed":
            return rows.astype(np.intp)
        if self._reads_objects():
            return copy.deepcopy(take(X, rows))
        if sparse.issparse(X):
            return users_sparse(X[rows].astype(np.float64, copy=False))
        return X.take(rows, axis=0).astype(np.float64, copy=False)

    def _expansion(self) -> Expansion:
        raise NotImplementedError

    def _checked_expansion(
        self, vectors: Any, coef: Any, intercept: Any, class_bounds: Indices | None = None
    ) -> Expansion:
        """Return the model in these attributes, which the user may have assigned in any form."""
        kernel = self._fitted_kernel()
        if kernel == "precomputed":
            vectors = np.asarray(vectors).astype(np.intp, casting="same_kind", copy=False)
        elif not specs.reads_objects(kernel) and not self._has_basis(vectors):
            vectors = rules.canonical(vectors, "The matrix of vectors")
            if sparse.issparse(vectors):
                vectors = vectors.astype(np.float64, copy=False)
            else:
                vectors = np.asarray(vectors, np.float64)
            self._require_agreement(np.isfinite(arrays_of(vectors)[0]).all())
        intercept = np.atleast_1d(np.asarray(intercept, np.float64))
        model = Expansion(
            kernel, vectors, dense_floats(coef, "dual_coef_"), intercept, class_bounds
        )
        self._require_agreement(model.is_consistent(getattr(self, "n_features_in_", 0)))
        return model

    def _new_rows(self, X: Any) -> Any:
        self._check_fitted()
        kernel = self._fitted_kernel()
        if specs.reads_objects(kernel):
            return self._validate(as_collection(X), skip_check_array=True, reset=False)
        return self._validate(X, reset=False, accept_sparse=kernel != "precomputed" and "csr")

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        model = self._expansion()
        return KernelPredictor(model, self._basis(model), workers)

    def _basis(self, model: Expansion) -> Basis | None:
        """Prepare the vectors on first use. From then on they may be replaced, but not edited."""
        if not model.size:
            return None
        if not self._has_basis(model.vectors) or _BASES[self][0].kernel != model.kernel:
            _BASES[self] = Basis(model.kernel, model.vectors, model.size), arrays_of(model.vectors)
            make_read_only(model.vectors)
        return _BASES[self][0]

    def _has_basis(self, vectors: Any) -> bool:
        """Whether these very vectors have been prepared, and cannot have changed since."""
        basis, arrays = _BASES.get(self, (None, ()))
        return (
            basis is not None
            and basis.vectors is vectors
            and all(map(operator.is_, arrays, arrays_of(vectors)))
            and not any(array.flags.writeable for array in arrays if isinstance(array, np.ndarray))
        )
