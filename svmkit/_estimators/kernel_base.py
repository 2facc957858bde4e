"""What the five kernel SVMs share: the way to the solver, and scikit-learn's attributes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from svmkit import _validation as rules
from svmkit._data.layout import Layout
from svmkit._dual.problem import Settings, Solution
from svmkit._estimators.inputs import dense_floats, make_read_only, users_sparse
from svmkit._estimators.kernel_model import KernelModel
from svmkit._fit.formulations import Formulation
from svmkit._fit.progress import Progress
from svmkit._fit.runner import Runner
from svmkit._fit.trained import Trained
from svmkit._gram.base import Gram
from svmkit._gram.specs import Kernel, reads_objects, stored
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import LinearPredictor, Predictor
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix

_SUMMED_IN_COEF = "dual_coef_", "support_vectors_", "n_support_"


class Shared(NamedTuple):
    """What the fits of a search have in common."""

    kernel: Kernel
    gram: Gram
    path: dict[int, Solution]  # as in `Runner`
    keeps_lines: bool


class KernelEstimator(KernelModel):
    """The fitted state is scikit-learn's attributes, and the parameters that prediction needs."""

    _rules: ClassVar = {
        **KernelModel._rules,
        "C": rules.POSITIVE_OR_INFINITE,
        "nu": rules.number(lambda nu: 0 < nu <= 1, "a number above 0 and at most 1"),
        "epsilon": rules.NON_NEGATIVE,
        "shrinking": rules.BOOLEAN,
        "max_iter": rules.integer(-1),
    }
    tol: float
    shrinking: bool
    cache_size: float
    max_iter: int
    warm_start: bool
    _coef: Matrix

    @property
    def coef_(self) -> Matrix:
        """Each machine's weight for each feature; only with the linear kernel. Read-only."""
        if getattr(self, "_kernel", {}).get("name") != "linear":
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self._expansion().linear_weights(None) if self._coef is None else self._coef
        coef = users_sparse(coef.copy()) if sparse.issparse(coef) else coef.view()
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SUMMED_IN_COEF and "_coef" in self.__dict__:
            self.__dict__["_coef"] = None
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._keep_coef(state.get("_coef"))

    def _keep_coef(self, coef: Matrix) -> None:
        """Predict from these weights from now on. What they sum may be replaced, but not edited."""
        if coef is not None:
            self._coef = coef
            for name in _SUMMED_IN_COEF:
                make_read_only(getattr(self, name))

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        for name in ("_label_order", "laplace_scale_", "prob_density_marks_"):
            self.__dict__.pop(name, None)  # these come from a LIBSVM file, not from a fit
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
        cache_bytes = int(self.cache_size * 2**20)
        settings = Settings(float(self.tol), self.shrinking, cache_bytes, int(self.max_iter))
        if shared:
            self._kernel = stored(shared.kernel)
            settings = settings._replace(reports_gap=False, keeps_lines=shared.keeps_lines)
            return Runner(shared.gram, settings, progress, weights, counts, path=shared.path)
        gram = self._training_gram(X, counts * (weights > 0), form.is_balanced, progress)
        return Runner(gram, settings, progress, weights, counts, guess=self._guess(len(weights)))

    def _guess(self, n_rows: int) -> Floats | None:
        """Return the last fit's coefficients by row, if they are wanted."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = dense_floats(self.dual_coef_, "dual_coef_")
        support = np.asarray(self.support_)
        self._require_agreement(coef.shape[1:] == support.shape and np.isfinite(coef).all())
        guess = np.zeros((len(coef), n_rows))
        kept = support < n_rows
        guess[:, support[kept]] = coef[:, kept]
        return guess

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
        self.dual_coef_ = coef
        self.intercept_ = trained.intercept
        self.kkt_gap_ = trained.gap
        self.dual_objective_ = trained.objective
        self.fit_status_ = int(trained.status.any())
        self.shape_fit_ = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
        self.support_vectors_: Matrix = np.empty((0, 0))
        self._objects = self._copy_of_rows(X, support) if self._reads_objects() else None
        self._coef = None
        if self._objects is None and self.kernel != "precomputed":
            self.support_vectors_ = self._copy_of_rows(X, support)
            if sparse.issparse(X):
                self.dual_coef_ = users_sparse(coef)
            if self._kernel["name"] == "linear":
                self._publish_linear_weights(X, runner.gram.layout, trained)
        runner.progress.say(
            f"done: gap {trained.gap.max():.2e}, {trained.steps.sum():,} steps, "
            f"{len(support):,} support vectors"
        )
        return self._convergence_warning(trained.status, f"largest KKT gap {trained.gap.max():.1e}")

    def _publish_linear_weights(self, X: Matrix, layout: Layout | None, trained: Trained) -> None:
        assert layout is not None
        model = self._expansion()
        centre = layout.centre
        vectors = layout.narrowed(model.vectors)
        if sparse.issparse(X) and not layout.from_sparse:
            vectors = vectors.toarray()
        weights = replace(model, vectors=vectors).linear_weights(centre)
        if trained.weights:
            weights = weights.tolil() if sparse.issparse(weights) else weights
            for machine, own in trained.weights.items():
                weights[machine] = own
        if centre is not None:
            self.intercept_ -= weights @ centre
        self._keep_coef(users_sparse(layout.widened(weights)) if sparse.issparse(X) else weights)

    def _class_bounds(self) -> Indices | None:
        """The `class_bounds` of the model's `Expansion`."""
        return None

    def _expansion(self) -> Expansion:
        kernel = self._fitted_kernel()
        vectors: Any = self._objects if reads_objects(kernel) else self.support_vectors_
        if kernel == "precomputed":
            vectors = self.support_
        return self._checked_expansion(
            vectors, self.dual_coef_, self.intercept_, self._class_bounds()
        )

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        if self._coef is None:
            return super()._predictor(X, workers)
        intercept = np.array(self.intercept_, float, ndmin=1)
        self._require_agreement(self._coef.shape == (*intercept.shape, X.shape[1]))
        return LinearPredictor(self._coef, intercept, X, workers)
