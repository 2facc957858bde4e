"""What the five kernel estimators share: their data, their kernel and their fitted attributes."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from svmkit import _validation as rules
from svmkit._estimators.lifecycle import Estimator, users_sparse
from svmkit._gram.binding import Kernel, training_gram
from svmkit._gram.layout import densified_if_cheap, variance
from svmkit._gram.supplied import count, take
from svmkit._gram.vector import VectorGram, VectorKernel
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import KernelPredictor, LinearPredictor, Predictor
from svmkit._model.schemes import SCHEMES
from svmkit._solver.problem import Settings
from svmkit._threads import Workers
from svmkit._training.formulations import Formulation
from svmkit._training.progress import Progress
from svmkit._training.runner import Runner, Trained
from svmkit._typing import Floats, Indices, Matrix


class KernelEstimator(Estimator):
    """The fitted state is scikit-learn's attributes, and the parameters that prediction needs."""

    _rules: ClassVar = {
        **rules.COMMON_RULES,
        "kernel": rules.one_of("linear", "poly", "rbf", "sigmoid", "precomputed")
        | rules.Rule(callable, "a callable"),
        "degree": rules.integer(0),
        "gamma": rules.one_of("scale", "auto") | rules.NON_NEGATIVE,
        "coef0": rules.FINITE,
        "C": rules.POSITIVE_OR_INFINITE,
        "nu": rules.number(lambda nu: 0 < nu <= 1, "a number above 0 and at most 1"),
        "epsilon": rules.NON_NEGATIVE,
        "shrinking": rules.BOOLEAN,
        "cache_size": rules.POSITIVE,
        "max_iter": rules.integer(-1),
        "probability": rules.BOOLEAN | rules.one_of("deprecated"),
        "decision_function_shape": rules.one_of("ovr", "ovo"),
        "break_ties": rules.BOOLEAN,
        "multi_class": rules.one_of(*SCHEMES),
    }
    kernel: Any
    degree: int
    gamma: str | float
    coef0: float
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int

    @property
    def coef_(self) -> Matrix:
        """Each machine's weight for each feature; only with the linear kernel. Read-only."""
        if getattr(self, "_coef", None) is None:
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self._coef.copy() if sparse.issparse(self._coef) else self._coef.view()
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def _training_data(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Floats]:
        if callable(self.kernel):
            if self.__sklearn_tags__().target_tags.required:
                y = validate_data(self, y=y)
            self.__dict__.pop("n_features_in_", None)  # objects need not have features
            X = self._validate(_as_collection(X), skip_check_array=True)
            if not count(X):
                raise ValueError("X is empty: there is nothing to fit.")
            check_consistent_length(X, y)
        elif self.kernel == "precomputed" and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported; pass X.toarray().")
        elif y is None:
            X = self._validate(X, None, order="C")
        else:
            X, y = self._validate(X, y, order="C")
        if self.kernel == "precomputed" and X.shape[0] != X.shape[1]:
            raise ValueError(f"A precomputed kernel matrix must be square, but X is {X.shape}.")
        return X, y, rules.checked_sample_weight(sample_weight, count(X))

    def _runner(
        self, X: Any, form: Formulation, counts: Floats, weights: Floats, progress: Progress
    ) -> Runner:
        """Bind the kernel. `counts` are the sample weights, `weights` include the classes'."""
        rows = np.flatnonzero(weights)
        self._kernel: dict[str, Any] = {"name": self.kernel}
        if not callable(self.kernel) and self.kernel != "precomputed":
            X = densified_if_cheap(X)
            gamma = self._resolved_gamma(X, rows, counts[rows])
            self._kernel.update(gamma=gamma, degree=int(self.degree), coef0=float(self.coef0))
        gram = training_gram(self._fitted_kernel(), X, rows, progress.workers, form.is_balanced)
        cache_bytes = int(self.cache_size * 2**20)
        settings = Settings(float(self.tol), self.shrinking, cache_bytes, int(self.max_iter))
        return Runner(gram, settings, progress, weights)

    def _resolved_gamma(self, X: Matrix, rows: Indices, counts: Floats) -> float:
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        if self.gamma == "auto" or self.kernel == "linear":
            return 1 / X.shape[1]
        with np.errstate(over="ignore", invalid="ignore"):
            spread = variance(X, rows, counts)
        if not math.isfinite(spread):
            raise ValueError("The variance of X overflows float64. Scale the features.")
        return 1 / (X.shape[1] * spread) if spread else 1.0

    def _fitted_kernel(self) -> Kernel:
        return VectorKernel(**self._kernel) if "gamma" in self._kernel else self._kernel["name"]

    def _publish(
        self, X: Any, runner: Runner, trained: Trained, members: list[Indices]
    ) -> Warning | None:
        """Set the fitted attributes. `members` order the support vectors."""
        is_support: Any = trained.coef.any(axis=0)
        groups = [rows[is_support[rows]] for rows in members]
        support = np.concatenate(groups)
        coef = trained.coef.take(support, axis=1)
        self.support_ = support.astype(np.int32)
        self.n_support_ = np.array([len(group) for group in groups], np.int32)
        self.dual_coef_, self.intercept_ = coef, trained.intercept
        self.kkt_gap_, self.dual_objective_ = trained.gap, trained.objective
        self.fit_status_ = int(trained.status.any())
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.support_vectors_: Matrix = np.empty((0, 0))
        self._objects = copy.deepcopy(take(X, support)) if callable(self.kernel) else None
        self._coef: Matrix = None
        if isinstance(runner.gram, VectorGram):
            self.support_vectors_ = X[support].astype(np.float64, copy=False)
            if self.kernel == "linear":
                self._publish_linear_weights(X, runner.gram, trained)
            if sparse.issparse(X):
                self.support_vectors_ = users_sparse(self.support_vectors_)
                self.dual_coef_ = users_sparse(coef)
        runner.progress.say(
            f"done: gap {trained.gap.max():.2e}, {trained.steps.sum():,} steps, "
            f"{len(support):,} support vectors"
        )
        return self._convergence_warning(trained.status, f"largest KKT gap {trained.gap.max():.1e}")

    def _publish_linear_weights(self, X: Matrix, gram: VectorGram, trained: Trained) -> None:
        model, centre = self._expansion(), gram.layout.centre
        centre = None if centre is None else gram.layout.widened(centre)
        if sparse.issparse(X) and not gram.layout.from_sparse:
            model = replace(model, vectors=model.vectors.toarray())
        weights = model.linear_weights(centre)
        if trained.weights:
            weights = weights.tolil() if sparse.issparse(weights) else weights
            for machine, own in trained.weights.items():
                weights[machine] = gram.layout.widened(own)
        if centre is not None:
            self.intercept_ -= weights @ centre
        self._coef = users_sparse(weights) if sparse.issparse(X) else weights

    def _class_bounds(self) -> Indices | None:
        """The `class_bounds` of the model's `Expansion`."""
        return None

    def _expansion(self) -> Expansion:
        kernel = self._fitted_kernel()
        coef: Matrix = self.dual_coef_
        vectors: Any = self._objects if callable(kernel) else self.support_vectors_
        if kernel == "precomputed":
            vectors = self.support_.astype(np.intp)
        coef = coef.toarray() if sparse.issparse(coef) else coef
        bounds = self._class_bounds()
        # The compiled loops trust these sizes, and a loaded or edited model may not keep them.
        lines = len(self.intercept_) if bounds is None else len(bounds) - 2
        consistent = coef.shape == (lines, count(vectors))
        if bounds is not None:
            consistent &= bounds[-1] == count(vectors) and self.n_support_.min() >= 0
            consistent &= 2 * len(self.intercept_) == lines * (lines + 1)
        if kernel == "precomputed":
            consistent &= bool(((vectors >= 0) & (vectors < self.n_features_in_)).all())
        elif not callable(kernel):
            consistent &= vectors.shape[1] == self.n_features_in_
        if not consistent:
            raise ValueError(f"The fitted attributes of this {type(self).__name__} do not agree.")
        return Expansion(kernel, vectors, coef, self.intercept_, bounds)

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        name = self._kernel["name"]
        if callable(name):
            return self._validate(_as_collection(X), skip_check_array=True, reset=False)
        return self._validate(X, reset=False, accept_sparse=name != "precomputed" and "csr")

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        if self._coef is not None:
            return LinearPredictor(self._coef, self.intercept_, X, workers)
        return KernelPredictor(self._expansion(), workers)

    def _single_margin(self, X: Any) -> Floats:
        X = self._new_rows(X)
        with Workers(self.n_jobs) as workers:
            return self._predictor(X, workers).evaluate(X, lambda margins: margins[0])


def _as_collection(X: Any) -> Any:
    """Return what a callable kernel is given, in a form from which rows can be taken."""
    if hasattr(X, "shape") or isinstance(X, list | tuple):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise ValueError(f"X must be a sequence of samples, not a {type(X).__name__}.")
    return list(X)
