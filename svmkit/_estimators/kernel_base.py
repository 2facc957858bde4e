"""What the five kernel estimators share: their data, their kernel and their fitted attributes."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from svmkit import _validation as rules
from svmkit._estimators.lifecycle import users_sparse
from svmkit._estimators.predicting import MarginEstimator
from svmkit._gram.base import Gram
from svmkit._gram.binding import Kernel, is_built_in, resolved, training_gram
from svmkit._gram.layout import Layout, densified_if_cheap
from svmkit._gram.supplied import count, take
from svmkit._gram.vector import VectorKernel
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import KernelPredictor, LinearPredictor, Predictor
from svmkit._model.schemes import SCHEMES
from svmkit._solver.problem import Settings, Solution
from svmkit._threads import Workers
from svmkit._training.formulations import Formulation
from svmkit._training.progress import Progress
from svmkit._training.runner import Runner, Trained
from svmkit._typing import Floats, Indices, Matrix


class Shared(NamedTuple):
    """What the fits of a search have in common."""

    kernel: Kernel
    gram: Gram
    path: dict[int, Solution]  # as in `Runner`
    keeps_lines: bool


class KernelEstimator(MarginEstimator):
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
    warm_start: bool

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
            X = self._validate(as_collection(X), skip_check_array=True)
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

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        return self._fit_checked(*self._training_data(X, y, sample_weight), progress)

    def _fit_checked(
        self, X: Any, y: Any, counts: Floats, progress: Progress, shared: Shared | None = None
    ) -> Warning | None:
        """Fit on what `_training_data` returned; in a search, on its `shared` work."""
        raise NotImplementedError

    def _runner(
        self,
        X: Any,
        form: Formulation,
        counts: Floats,
        weights: Floats,
        progress: Progress,
        shared: Shared | None,
    ) -> Runner:
        """Bind the kernel. `counts` are the sample weights, `weights` include the classes'."""
        cache_bytes, rows = int(self.cache_size * 2**20), np.flatnonzero(weights)
        settings = Settings(float(self.tol), self.shrinking, cache_bytes, int(self.max_iter))
        if shared:
            kernel = shared.kernel
            settings = settings._replace(reports_gap=False, keeps_lines=shared.keeps_lines)
            runner = Runner(shared.gram, settings, progress, weights, path=shared.path)
        else:
            X = densified_if_cheap(X) if is_built_in(self.kernel) else X
            kernel = resolved(self.kernel, self.gamma, self.degree, self.coef0, X, rows, counts)
            gram = training_gram(kernel, X, rows, progress.workers, form.is_balanced)
            runner = Runner(gram, settings, progress, weights, guess=self._guess(len(weights)))
        self._kernel: dict[str, Any] = (
            kernel._asdict() if isinstance(kernel, VectorKernel) else {"name": kernel}
        )
        return runner

    def _guess(self, n_rows: int) -> Floats | None:
        """Return the last fit's coefficients by row, if they are wanted."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef: Matrix = self.dual_coef_
        guess, kept = np.zeros((coef.shape[0], n_rows)), self.support_ < n_rows
        guess[:, self.support_[kept]] = (coef.toarray() if sparse.issparse(coef) else coef)[:, kept]
        return guess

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
        if is_built_in(self.kernel):
            vectors = X[support] if sparse.issparse(X) else X.take(support, axis=0)
            self.support_vectors_ = vectors.astype(np.float64, copy=False)
            if self.kernel == "linear":
                self._publish_linear_weights(X, runner.gram.layout, trained)
            if sparse.issparse(X):
                self.support_vectors_ = users_sparse(self.support_vectors_)
                self.dual_coef_ = users_sparse(coef)
        runner.progress.say(
            f"done: gap {trained.gap.max():.2e}, {trained.steps.sum():,} steps, "
            f"{len(support):,} support vectors"
        )
        return self._convergence_warning(trained.status, f"largest KKT gap {trained.gap.max():.1e}")

    def _publish_linear_weights(self, X: Matrix, layout: Layout | None, trained: Trained) -> None:
        assert layout is not None
        model, centre = self._expansion(), layout.centre
        centre = None if centre is None else layout.widened(centre)
        if sparse.issparse(X) and not layout.from_sparse:
            model = replace(model, vectors=model.vectors.toarray())
        weights = model.linear_weights(centre)
        if trained.weights:
            weights = weights.tolil() if sparse.issparse(weights) else weights
            for machine, own in trained.weights.items():
                weights[machine] = layout.widened(own)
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
            return self._validate(as_collection(X), skip_check_array=True, reset=False)
        return self._validate(X, reset=False, accept_sparse=name != "precomputed" and "csr")

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        if self._coef is not None:
            return LinearPredictor(self._coef, self.intercept_, X, workers)
        return KernelPredictor(self._expansion(), workers)


def as_collection(X: Any) -> Any:
    """Return what a callable kernel is given, in a form from which rows can be taken."""
    if hasattr(X, "shape") or isinstance(X, list | tuple):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise ValueError(f"X must be a sequence of samples, not a {type(X).__name__}.")
    return list(X)
