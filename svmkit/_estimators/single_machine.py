"""SVR, NuSVR and OneClassSVM: the kernel estimators that fit one machine."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from svmkit import _validation as rules
from svmkit._docs import with_shared_docs
from svmkit._estimators.kernel_base import KernelEstimator, Shared
from svmkit._estimators.predicting import MarginRegressor
from svmkit._fit.formulations import EpsilonSvr, Formulation, NuSvr, OneClass
from svmkit._fit.progress import Progress
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices


class SingleMachine(KernelEstimator):
    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _fit_checked(
        self, X: Any, y: Any, counts: Floats, progress: Progress, shared: Shared | None = None
    ) -> Warning | None:
        y = np.zeros(len(counts)) if y is None else rules.checked_targets(y)
        form = self._formulation()
        rows = np.flatnonzero(counts)
        runner = self._runner(X, form, counts, counts, progress, shared)
        trained = runner.float32(form, rows, y)
        self.n_iter_ = int(trained.steps[0])
        return self._publish(X, runner, trained, [rows])


@with_shared_docs
class SVR(MarginRegressor, SingleMachine):
    """Epsilon-support vector regression.

    Minimises ``|w|^2 / 2 + C * sum(weight * max(0, |y - f(x)| - epsilon))``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of an error beyond ``epsilon``. ``np.inf`` allows none.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    {kernel}
    {solver}
    {warm_start}
    {running}

    Attributes
    ----------
    {attributes}
    {features}

    Examples
    --------
    >>> from svmkit import SVR
    >>> SVR(kernel="linear").fit([[0], [1], [2]], [0, 1, 2]).predict([[1]]).round(3).tolist()
    [1.0]
    """

    C: float
    epsilon: float

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return EpsilonSvr(float(self.C), float(self.epsilon))


@with_shared_docs
class NuSVR(MarginRegressor, SingleMachine):
    """Nu-support vector regression, which finds its own epsilon.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube, and at least this share is on
        support vectors.
    C : float, default=1.0
        The cost of an error beyond the tube. It must be finite.
    {kernel}
    {solver}
    {warm_start}
    {running}

    Attributes
    ----------
    {attributes}
    {features}

    Examples
    --------
    >>> from svmkit import NuSVR
    >>> NuSVR(kernel="linear").fit([[0], [1], [2]], [0, 1, 2]).predict([[1]]).round(3).tolist()
    [1.0]
    """

    _rules: ClassVar = {**SingleMachine._rules, "C": rules.POSITIVE}
    C: float
    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return NuSvr(float(self.C), float(self.nu))


@with_shared_docs
class OneClassSVM(OutlierMixin, SingleMachine):
    """Outlier detection by a boundary around most of the training rows.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is flagged, and at least this share is on
        support vectors.
    {kernel}
    {solver}
    {warm_start}
    {running}

    Attributes
    ----------
    {attributes}
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    {features}

    Examples
    --------
    >>> from svmkit import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0.0], [0.1], [0.2], [0.3]]).predict([[0.1], [5]]).tolist()
    [1, -1]
    """

    nu: float

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 200,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        warning = super()._fit(X, None, sample_weight, progress)
        self.offset_ = -self.intercept_
        return warning

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. For ``kernel="precomputed"``, their kernel matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k equals k copies of the row, and a weight of zero leaves it out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._run_fit(X, y, sample_weight)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return each row's margin, which is positive inside the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The margins.
        """
        return self._single_margin(X)

    def score_samples(self, X: Any) -> Floats:
        """Return ``decision_function(X) + offset_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The lower, the more abnormal.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Indices:
        """Return 1 for each row inside the boundary, and -1 for each outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        X = self._new_rows(X)
        with Workers(self.n_jobs) as workers:
            codes = self._predictor(X, workers).labels(X, Scheme("ovo", np.ones(2, bool)))
        return 2 * codes - 1
