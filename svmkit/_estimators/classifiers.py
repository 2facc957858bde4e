"""SVC and NuSVC."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from svmkit._estimators.docs import with_shared_docs
from svmkit._estimators.kernel_base import KernelEstimator, Shared
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._training import limits
from svmkit._training.calibration import assign_folds
from svmkit._training.formulations import CSvc, Formulation, NuSvc
from svmkit._training.progress import Progress
from svmkit._typing import Floats, Indices

_NO_PAIRS = "multi_class='ovr' has no pairs of classes, so decision_function_shape must be 'ovr'."


def _offers_probabilities(estimator: KernelClassifier) -> bool:
    if estimator._wants_probabilities() or len(getattr(estimator, "probA_", ())):
        return True
    raise AttributeError("predict_proba is not available when probability=False")


class KernelClassifier(ClassifierMixin, KernelEstimator):
    class_weight: Any
    probability: bool | str
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    def _formulation(self, scheme: Scheme, totals: Floats) -> Formulation:
        raise NotImplementedError

    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _fit_checked(
        self, X: Any, y: Any, counts: Floats, progress: Progress, shared: Shared | None = None
    ) -> Warning | None:
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError(_NO_PAIRS)
        codes, weights, totals = self._encode_labels(y, self.class_weight, counts)
        self._multi_class, self._present = self.multi_class, totals > 0
        self._break_ties = bool(self.break_ties)
        scheme = self._scheme()
        dense_linear = self.kernel == "linear" and isinstance(X, np.ndarray)
        limits.check_machines_fit(
            scheme, len(codes), X.shape[1] if dense_linear else 0, len(totals)
        )
        form = self._formulation(scheme, totals)
        rows = np.flatnonzero(weights)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        members = np.split(rows, codes[rows].searchsorted(np.arange(1, len(totals))))
        folds = None
        if self._wants_probabilities():
            folds = assign_folds(members, len(codes), check_random_state(self.random_state))
        runner = self._runner(X, form, counts, weights, progress, shared)
        if runner.guess is not None and len(runner.guess) != len(totals) - scheme.is_pairwise:
            runner.guess = None  # it was for other classes
        trained = runner.classes(form, scheme, members, folds)
        self.n_iter_ = trained.steps
        slope, bias = np.empty((2, 0)) if folds is None else trained.sigmoid
        self.probA_, self.probB_ = slope.copy(), self._sign() * bias
        return self._publish(X, runner, trained, members)

    def _scheme(self) -> Scheme:
        return Scheme(self._multi_class, self._present)

    def _sign(self) -> float:
        """LIBSVM's sigmoid for two classes is for the first, and our machine for the second."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _class_bounds(self) -> Indices | None:
        if len(self.classes_) == 2 or self._multi_class == "ovr":
            return None
        return np.concatenate([[0], np.cumsum(self.n_support_, dtype=np.intp)])

    def _class_indices(self, X: Any) -> Indices:
        """Return the place in `classes_` of each checked row's prediction."""
        if len(self.probA_):
            return self._evaluate(X, lambda margins: self._probabilities(margins).argmax(axis=0))
        with Workers(self.n_jobs) as workers:
            return self._predictor(X, workers).labels(X, self._scheme(), self._break_ties)

    def _probabilities(self, margins: Floats) -> Floats:
        bias = self._sign() * self.probB_
        return self._scheme().probabilities(-(self.probA_[:, None] * margins + bias[:, None]))

    def decision_function(self, X: Any) -> Floats:
        """Return the margins, also when ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value that is positive for the second. With more, a column per
            class, or per pair if ``decision_function_shape="ovo"``.
        """
        check_is_fitted(self)
        scheme = self._scheme()
        if scheme.n_classes == 2:
            return self._single_margin(X)
        if self.decision_function_shape == "ovr":
            return self._evaluate(self._new_rows(X), scheme.scores)
        if not scheme.is_pairwise:
            raise ValueError(_NO_PAIRS)
        return self._evaluate(self._new_rows(X), lambda margins: margins)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row; with ``probability=True``, the most probable.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        check_is_fitted(self)
        if self._break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return self.classes_.take(self._class_indices(self._new_rows(X)))

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability. Needs ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        X = self._new_rows(X)
        if not len(self.probA_):
            raise NotFittedError("predict_proba needs a fit with probability=True")
        return self._evaluate(X, self._probabilities)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Minus infinity for a class that had no weight.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


@with_shared_docs
class SVC(KernelClassifier):
    """C-support vector classification.

    Each binary machine minimises ``|w|^2 / 2 + C * sum(weight * max(0, 1 - y * f(x)))``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``np.inf`` is the hard margin.
    {kernel}
    {solver}
    {warm_start}
    {class_weight}
    {classifier}
    {running}

    Attributes
    ----------
    {classes}
    {classifier_attributes}
    {attributes}
    {features}

    Examples
    --------
    >>> from svmkit import SVC
    >>> SVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    C: float

    def __init__(
        self,
        *,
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
        class_weight: Any = None,
        probability: bool | str = False,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self, scheme: Scheme, totals: Floats) -> Formulation:
        return CSvc(float(self.C))


@with_shared_docs
class NuSVC(KernelClassifier):
    """Nu-support vector classification.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a machine's weight violates the margin, and at least this share is
        on support vectors. It can be at most twice the smaller class's share.
    {kernel}
    {solver}
    {warm_start}
    {class_weight}
    {classifier}
    {running}

    Attributes
    ----------
    {classes}
    {classifier_attributes}
    {attributes}
    {features}

    Examples
    --------
    >>> from svmkit import NuSVC
    >>> NuSVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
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
        class_weight: Any = None,
        probability: bool | str = False,
        multi_class: str = "ovo",
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _formulation(self, scheme: Scheme, totals: Floats) -> Formulation:
        limits.check_nu_feasible(self.nu, scheme, totals, self.classes_)
        return NuSvc(float(self.nu))
