"""ApproximateSVC and ApproximateSVR."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_random_state

from svmkit import _validation as rules
from svmkit._data.design import Design
from svmkit._data.mapped import FeatureMap
from svmkit._docs import with_shared_docs
from svmkit._estimators.classifying import SCHEME_RULES, SchemeClassifier
from svmkit._estimators.kernel_model import KernelModel
from svmkit._estimators.linear import LinearSVC, LinearSVR
from svmkit._estimators.predicting import MarginRegressor
from svmkit._fit import approximation, limits
from svmkit._fit.linear import LinearTrainer
from svmkit._fit.linear_scheme import fit_scheme
from svmkit._fit.progress import Progress
from svmkit._fit.tasks import BinaryTasks
from svmkit._gram.specs import stored
from svmkit._linear.losses import ScalarLoss
from svmkit._model.expansion import Expansion
from svmkit._monitor import Status
from svmkit._typing import Floats

_RULES = {
    **KernelModel._rules,
    "method": rules.one_of("nystroem", "fourier"),
    "n_components": rules.integer(1),
}


class Approximate(KernelModel):
    """A linear machine on explicit features, stored as the kernel machine that it equals."""

    C: float
    loss: str
    method: str
    n_components: int
    tol: float
    max_iter: int
    cache_size: float
    random_state: Any
    dual_coef_: Floats
    intercept_: Floats

    def _prepare(
        self, X: Any, counts: Floats, weights: Floats, progress: Progress
    ) -> tuple[FeatureMap, Design, LinearTrainer]:
        """Choose the components. The design has the rows with weight."""
        kernel, X = self._fix_kernel(X, counts * (weights > 0))
        random = check_random_state(self.random_state)
        size = int(self.n_components)
        if self.method == "fourier":
            n_features = getattr(self, "n_features_in_", 0)
            self.components_ = approximation.frequencies(kernel, n_features, size, random)
            kernel = approximation.WAVE
            self._kernel = stored(approximation.WAVE)
        else:
            self.components_ = self._copy_of_rows(X, approximation.landmarks(weights, size, random))
        workers = progress.workers
        rows = np.flatnonzero(weights)
        budget = self.cache_size * 2**20
        features = approximation.feature_map(kernel, self.components_, X, workers, progress.is_late)
        design = approximation.mapped_design(features, X, rows, budget, workers, progress.is_late)
        return features, design, LinearTrainer(0, math.inf, self.tol, self.max_iter, progress)

    def _expansion(self) -> Expansion:
        return self._checked_expansion(self.components_, self.dual_coef_, self.intercept_)


@with_shared_docs
class ApproximateSVC(SchemeClassifier, Approximate):
    """A kernel classifier whose time grows only in proportion to the rows.

    It solves ``SVC``'s problem within the span of ``n_components`` functions.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    loss : {"hinge", "squared_hinge"}, default="squared_hinge"
        ``SVC`` has the hinge. Its square is solved in fewer passes.
    {kernel}
    {approximation}
    {class_weight}
    probability : bool, default=False
        Calibrate probabilities by Platt scaling on five stratified folds. ``predict`` then returns
        the class with the largest probability times class weight.
    multi_class : {"ovr", "ovo", "dag", "ovo_margin"}, default="ovr"
        As in ``SVC``. All machines share the components.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        As in ``SVC``.
    break_ties : bool, default=False
        As in ``SVC``.
    random_state : int or RandomState, default=None
        Draws the components, and the folds.
    {running}

    Attributes
    ----------
    {classes}
    {approximation_attributes}
    {classifier_attributes}
    {linear_attributes}
    {features}

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from svmkit import ApproximateSVC
    >>> X, y = make_circles(2000, noise=0.02, random_state=0)
    >>> ApproximateSVC(n_components=50, random_state=0).fit(X, y).score(X, y)
    1.0
    """

    _rules: ClassVar = {**LinearSVC._rules, **_RULES, **SCHEME_RULES}

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "squared_hinge",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        method: str = "nystroem",
        n_components: int = 500,
        tol: float = 1e-4,
        max_iter: int = 1000,
        cache_size: float = 1000,
        class_weight: Any = None,
        probability: bool = False,
        multi_class: str = "ovr",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        X, y, counts = self._training_data(X, y, sample_weight)
        labels = self._begin_scheme(y, counts)
        scheme = self._scheme()
        limits.check_machines_fit(scheme, len(y), 3 * min(self.n_components, len(y)), lines=0)
        features, design, trainer = self._prepare(X, counts, labels.weights, progress)
        used = labels.weights > 0
        is_late = progress.is_late()
        weights = labels.weights[used]
        squared = self.loss == "squared_hinge"
        members = labels._replace(codes=labels.codes[used], weights=weights).members()
        tasks = BinaryTasks(scheme, members)
        folds = self._folds(members, design.n_samples)
        machines, sigmoids = fit_scheme(
            trainer, design, tasks, weights, counts[used], self.C, squared, folds
        )
        self.dual_coef_ = tasks.spread(features.coefficients(machines.coef))
        self.intercept_ = tasks.spread(machines.intercept) + tasks.intercept
        self._publish_sigmoids(None if sigmoids is None else tasks.spread(sigmoids).T)
        if is_late:  # some features were left zero
            machines.status[:] = Status.TIME_LIMIT
        return self._publish_linear_account(machines, progress)


@with_shared_docs
class ApproximateSVR(MarginRegressor, Approximate):
    """A kernel regressor whose time grows only in proportion to the rows.

    It solves ``SVR``'s problem within the span of ``n_components`` functions.

    Parameters
    ----------
    C : float, default=1.0
        The cost of an error beyond ``epsilon``.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        The first is ``SVR``'s. Its square is solved in fewer passes, and minds outliers more.
    {kernel}
    {approximation}
    random_state : int or RandomState, default=None
        Draws the components.
    {running}

    Attributes
    ----------
    {approximation_attributes}
    {linear_attributes}
    {features}

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import ApproximateSVR
    >>> X = np.linspace(-3, 3, 2000)[:, None]
    >>> model = ApproximateSVR(n_components=30, random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.score(X, np.sin(X[:, 0])) > 0.98
    True
    """

    _rules: ClassVar = {**LinearSVR._rules, **_RULES}
    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        method: str = "nystroem",
        n_components: int = 500,
        tol: float = 1e-4,
        max_iter: int = 1000,
        cache_size: float = 1000,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        X, y, weights = self._training_data(X, y, sample_weight)
        y = rules.checked_targets(y)[weights > 0]
        cost = self.C * weights[weights > 0]
        features, design, trainer = self._prepare(X, weights, weights, progress)
        level = float(np.median(y))
        is_late = progress.is_late()
        loss = ScalarLoss.tube(y - level, cost, self.epsilon, self.loss.startswith("squared"))
        machines = trainer.solve(design, 1, lambda _: (design, loss))
        self.dual_coef_ = features.coefficients(machines.coef)
        self.intercept_ = machines.intercept + level
        if is_late:  # some features were left zero
            machines.status[:] = Status.TIME_LIMIT
        return self._publish_linear_account(machines, progress)
