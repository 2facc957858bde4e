"""An estimator's parameters and models, as many fits and their scorers see them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import check_random_state

from svmkit._data.collection import take
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import training_data
from svmkit._estimators.kernel import kernel_of
from svmkit._estimators.one_class import OneClassSVM
from svmkit._estimators.quantile import QuantileSVR
from svmkit._estimators.svc import SVC, NuSVC
from svmkit._estimators.svr import SVR, NuSVR
from svmkit._fit.driver import Report
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._migration import FORMAT_VERSION
from svmkit._model.model import LinearWeights, Model
from svmkit._model.predictor import Predictor
from svmkit._search.folds import Fold, View
from svmkit._search.grid import Cell
from svmkit._search.kernel_refits import KernelRefits
from svmkit._search.linear_refits import LinearRefits
from svmkit._search.margins import KnownMargins
from svmkit._search.refits import FoldFit, Refits
from svmkit._typing import Collection, Gamma, Matrix, Vector
from svmkit.kernels import Kernel


class _FoldEstimator(Estimator):
    """Knows the margins of `held_out`, which is the very object that its scorer is given."""

    held_out: Collection
    known: KnownMargins
    without_vectors: Model | None = None

    def _model(self) -> Model:
        return self.without_vectors or super()._model()

    def _predictor(self, X: Collection, model: Model) -> AbstractContextManager[Predictor]:
        return nullcontext(self.known) if X is self.held_out else super()._predictor(X, model)


class FoldSVC(_FoldEstimator, SVC):
    pass


class FoldNuSVC(_FoldEstimator, NuSVC):
    pass


class FoldSVR(_FoldEstimator, SVR):
    pass


class FoldNuSVR(_FoldEstimator, NuSVR):
    pass


class FoldQuantileSVR(_FoldEstimator, QuantileSVR):
    pass


class FoldOneClassSVM(_FoldEstimator, OneClassSVM):
    pass


#: The estimators whose fits can share a kernel matrix.
ON_FOLDS = {own.__bases__[1]: own for own in _FoldEstimator.__subclasses__()}


def with_params(estimator: Estimator, params: dict[str, Any]) -> Estimator:
    """Set a cell's parameters. A kernel object takes the gamma, in a copy."""
    if "gamma" in params and not isinstance(estimator.kernel, str):
        params = params.copy()
        params["kernel"] = clone(estimator.kernel).set_params(gamma=params.pop("gamma"))
    estimator.__dict__.update(params)
    return estimator


@dataclass
class EstimatorLearner:
    """The `Learner` of a `kind` of estimator with these parameters. It starts uncalibrated."""

    kind: type[Estimator]
    options: dict[str, Any]
    calibrates: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        self.options = vars(self.kind(**self.options)) | {"verbose": False, "n_jobs": 1}

    def _new(self, cell: Cell | None = None, kind: type[Estimator] | None = None) -> Estimator:
        # `__init__` would outlast a small fit.
        estimator: Estimator = object.__new__(kind or self.kind)
        estimator.__dict__.update(self.options)
        if "probability" in self.options:
            estimator.probability = self.calibrates
        return with_params(estimator, cell.params) if cell else estimator

    def start_calibrating(self) -> bool:
        if self.calibrates or "probability" not in self.options:
            return False
        seed = self.options["random_state"]
        if not isinstance(seed, Integral):  # the fits run in any order, so they share no generator
            self.options["random_state"] = check_random_state(seed).randint(2**31)
        self.calibrates = True
        return True

    @property
    def sums_to_zero(self) -> bool:
        return self._new()._formulation().sums_to_zero

    @property
    def max_time(self) -> float | None:
        return self.options.get("max_time")

    def view(self, X: Collection, y: Matrix, sample_weight: Vector | None) -> View:
        estimator = self._new()
        kernel = kernel_of(estimator) if self.kind in ON_FOLDS else None
        X, checked, weights = training_data(estimator, kernel, X, y, sample_weight)
        X = X if kernel is not None and kernel._reads_objects else densified_if_cheap(X)
        if checked is None:  # only a scorer reads the y of a one-class model
            checked = np.zeros(len(weights)) if y is None else np.asarray(y)
        return View(X, checked, weights, vars(estimator).get("feature_names_in_"))

    def refits(self, progress: Progress, spare_seconds: float) -> Refits:
        kind = KernelRefits if self.kind in ON_FOLDS else LinearRefits
        return kind(self, progress, spare_seconds)

    def kernel(self, gamma: Gamma | None) -> Kernel:
        return kernel_of(self._new(Cell(gamma=gamma)))

    def settings(self) -> Any:
        return self._new()._settings()

    def formulation(self, cell: Cell) -> Any:
        return self._new(cell._replace(gamma=None))._formulation()

    def problems(self, fold: Fold, cell: Cell) -> Problems:
        estimator = self._new(Cell(class_weight=cell.class_weight))
        return estimator._problems(fold.y, fold.sample_weight)

    def warning(self, report: Report) -> Warning | None:
        if not np.count_nonzero(report.status):
            return None
        gap = f"largest {'KKT' if self.kind in ON_FOLDS else 'duality'} gap {report.gap.max():.1e}"
        return self._new()._convergence_warning(report.status, gap)

    def estimator(
        self, cell: Cell, fit: FoldFit, fold: Fold, only_predicts: bool
    ) -> tuple[Estimator, Collection]:
        estimator = self._new(cell, None if fit.margins is None else ON_FOLDS[self.kind])
        estimator._format_version = FORMAT_VERSION
        if only_predicts and fit.margins is not None:
            # Copying the vectors and the samples could take far longer than the fit.
            held_out = fold.test
            estimator.without_vectors = Model(LinearWeights(None, fit.intercept), fit.classes)
            if fit.classes:
                estimator._publish_classes(fit.classes)
        else:
            held_out = take(fold.view.X, fold.test)
            estimator._publish(*fit.whole())
            if len(getattr(held_out, "shape", ())) == 2:
                estimator.n_features_in_ = held_out.shape[1]
            if fold.view.names is not None and hasattr(held_out, "columns"):
                estimator.feature_names_in_ = fold.view.names
        if fit.margins is not None:
            estimator.held_out = held_out
            estimator.known = KnownMargins(fit.margins)
        return estimator, held_out
