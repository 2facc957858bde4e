"""SVC and NuSVC."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from svmkit._docs import with_shared_docs
from svmkit._estimators.classifying import SCHEME_RULES, SchemeClassifier
from svmkit._estimators.kernel_base import KernelEstimator, Shared
from svmkit._fit import limits
from svmkit._fit.formulations import CSvc, Formulation, NuSvc
from svmkit._fit.progress import Progress
from svmkit._model.schemes import Scheme
from svmkit._typing import Floats, Indices


class KernelClassifier(SchemeClassifier, KernelEstimator):
    _rules: ClassVar = {**KernelEstimator._rules, **SCHEME_RULES}

    def _formulation(self, scheme: Scheme, totals: Floats) -> Formulation:
        raise NotImplementedError

    def _fit_checked(
        self, X: Any, y: Any, counts: Floats, progress: Progress, shared: Shared | None = None
    ) -> Warning | None:
        labels = self._begin_scheme(y, counts)
        (codes, weights, totals), scheme = labels, self._scheme()
        dense_linear = self.kernel == "linear" and isinstance(X, np.ndarray)
        limits.check_machines_fit(
            scheme, len(codes), X.shape[1] if dense_linear else 0, len(totals)
        )
        form = self._formulation(scheme, totals)
        members = labels.members()
        folds = self._folds(members, len(codes))
        runner = self._runner(X, form, counts, weights, progress, shared)
        if runner.guess is not None and len(runner.guess) != len(totals) - scheme.is_pairwise:
            runner.guess = None  # it was for other classes
        trained = runner.classes(form, scheme, members, folds)
        self.n_iter_ = trained.steps
        self._publish_sigmoids(None if folds is None else trained.sigmoid)
        return self._publish(X, runner, trained, members)

    def _class_bounds(self) -> Indices | None:
        if len(self.classes_) == 2 or self._multi_class == "ovr":
            return None
        return np.concatenate([[0], np.cumsum(self.n_support_, dtype=np.intp)])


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
