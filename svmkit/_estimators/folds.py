"""A search's model, as the search's engine and its scorers see it."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import training_data
from svmkit._estimators.kernel import kernel_of
from svmkit._estimators.svc import SVC
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._estimators.svr import SVR
from svmkit._fit.driver import Fit
from svmkit._fit.formulations import Formulation
from svmkit._fit.problems import Problems
from svmkit._migration import FORMAT_VERSION
from svmkit._model.model import Model
from svmkit._model.predictor import Predictor
from svmkit._plan.dual import Settings
from svmkit._search.grid import Cell
from svmkit._search.views import Fold, View
from svmkit._typing import Collection, Floats, Gamma, Vector
from svmkit.kernels import Kernel


class _FoldEstimator(Estimator):
    """`held_out` is the very object that the scorer is given. Its margins may be `known`."""

    held_out: Collection
    known: Predictor | None

    def _new_samples(self, X: Collection, model: Model) -> Collection:
        return X if X is self.held_out else super()._new_samples(X, model)

    def _predictor(self, X: Collection, model: Model) -> AbstractContextManager[Predictor]:
        if X is self.held_out and self.known:
            return nullcontext(self.known)
        return super()._predictor(X, model)


class FoldSVC(_FoldEstimator, SVC):
    def score(self, X: Collection, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the accuracy, without checks that would double its time."""
        weights = None if sample_weight is None else np.asarray(sample_weight)
        return float(np.average(self.predict(X) == y, weights=weights))


class FoldSVR(_FoldEstimator, SVR):
    pass


def with_params(
    estimator: SupportVectorEstimator, params: dict[str, Any]
) -> SupportVectorEstimator:
    """Set a cell's parameters. A kernel object takes the gamma, in a copy."""
    if "gamma" in params and not isinstance(estimator.kernel, str):
        params = params.copy()
        params["kernel"] = clone(estimator.kernel).set_params(gamma=params.pop("gamma"))
    estimator.__dict__.update(params)
    return estimator


class FoldLearner(NamedTuple):
    """The `Learner` of a `kind` of fold estimator with these parameters."""

    kind: type[SupportVectorEstimator]
    options: dict[str, Any]
    may_calibrate: bool

    def _new(self, **params: Any) -> SupportVectorEstimator:
        return with_params(self.kind(**self.options), params)

    def view(self, X: Collection, y: np.ndarray, sample_weight: Floats | None) -> View:
        estimator = self._new()
        kernel = kernel_of(estimator)
        X, y, weights = training_data(estimator, kernel, X, y, sample_weight)
        X = X if kernel._reads_objects else densified_if_cheap(X)
        return View(X, y, weights, vars(estimator).get("feature_names_in_"))

    def kernel(self, gamma: Gamma | None) -> Kernel:
        return kernel_of(self._new() if gamma is None else self._new(gamma=gamma))

    def settings(self) -> Settings:
        return self._new()._settings()

    def formulation(self, cell: Cell) -> Formulation:
        return self._new(**cell._replace(gamma=None).params)._formulation()

    def problems(self, fold: Fold, calibrates: bool) -> Problems:
        estimator = self._new(probability=calibrates)
        return estimator._problems(fold.view.y, fold.sample_weight)

    def warning(self, cell: Cell, fit: Fit) -> Warning | None:
        if not fit.report.status.any():
            return None
        gap = f"largest KKT gap {fit.report.gap.max():.1e}"
        return self._new(**cell.params)._convergence_warning(fit.report.status, gap)

    def estimator(
        self, cell: Cell, fit: Fit, held_out: Collection, known: Predictor | None
    ) -> Estimator:
        estimator = self._new(**cell.params)
        estimator._publish(*fit)
        if fit.model.classes:
            estimator.probability = fit.model.classes.has_probabilities
        estimator.__dict__.update(held_out=held_out, known=known, _format_version=FORMAT_VERSION)
        if len(getattr(held_out, "shape", ())) == 2:
            estimator.n_features_in_ = held_out.shape[1]
        return estimator
