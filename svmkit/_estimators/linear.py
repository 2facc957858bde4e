"""LinearSVC, LinearSVR and l1_min_c."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import check_X_y

from svmkit import _validation as rules
from svmkit._docs import with_shared_docs
from svmkit._estimators.linear_base import LinearClassifier, LinearEstimator
from svmkit._estimators.predicting import MarginRegressor
from svmkit._fit import limits
from svmkit._fit.linear import LinearMachines, LinearTrainer
from svmkit._fit.progress import Progress
from svmkit._linear.losses import CrammerSinger, Loss, ScalarLoss
from svmkit._model.schemes import Scheme
from svmkit._typing import Floats, Indices, Matrix

_RULES = {
    **rules.COMMON_RULES,
    "C": rules.POSITIVE,
    "epsilon": rules.NON_NEGATIVE,
    "penalty": rules.one_of("l2", "l1", "elasticnet"),
    "l1_ratio": rules.number(lambda ratio: 0 <= ratio <= 1, "a number from 0 to 1"),
    "dual": rules.BOOLEAN | rules.one_of("auto"),
    "multi_class": rules.one_of("ovr", "crammer_singer"),
    "fit_intercept": rules.BOOLEAN,
    "intercept_scaling": rules.POSITIVE_OR_INFINITE,
    "max_iter": rules.integer(0),
}


class ExactLinear(LinearEstimator):
    C: float
    loss: str
    penalty: str
    l1_ratio: float
    fit_intercept: bool
    intercept_scaling: float
    tol: float
    max_iter: int
    warm_start: bool

    def _train(
        self,
        X: Matrix,
        rows: Indices,
        losses: Sequence[Callable[[], Loss]],
        start: tuple[Floats, Floats] | None,
        progress: Progress,
    ) -> tuple[LinearMachines, Warning | None]:
        l1_ratio = {"l2": 0, "l1": 1}.get(self.penalty, self.l1_ratio)
        scaling = self.intercept_scaling if self.fit_intercept else 0
        trainer = LinearTrainer(float(l1_ratio), float(scaling), self.tol, self.max_iter, progress)
        machines = trainer.fit(X, rows, losses, start)
        return machines, self._publish_linear_account(machines, progress)

    def _previous(self, n_lines: int) -> tuple[Floats, Floats] | None:
        """Return the weights to start from, if they are wanted and have this fit's shape."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = self._dense_coef()
        if coef.shape != (n_lines, self.n_features_in_):
            return None
        return coef, np.broadcast_to(self.intercept_, n_lines)


@with_shared_docs
class LinearSVC(LinearClassifier, ExactLinear):
    """Linear support vector classification.

    Each machine minimises ``penalty(w) + C * sum(weight * loss(1 - y * f(x)))``.

    Parameters
    ----------
    penalty : {"l2", "l1", "elasticnet"}, default="l2"
        ``|w|^2 / 2``, ``sum|w|``, or a mix of the two. The last two give exact zeros.
    loss : {"hinge", "squared_hinge"}, default="squared_hinge"
        ``max(0, t)`` or its square. Every loss works with every penalty.
    C : float, default=1.0
        The cost of a margin violation.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        A machine per class, or one joint problem. The joint one has its own hinge loss, so it
        ignores ``loss``, and it needs ``penalty="l2"``.
    intercept_scaling : float, default=1
        The intercept is the weight of a constant feature of this value, and is penalised like the
        other weights. ``np.inf`` leaves it free.
    {linear}
    {class_weight}
    {running}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The feature weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms; 0.0 if ``fit_intercept=False``.
    {classes}
    {linear_attributes}
    {features}

    Examples
    --------
    >>> from svmkit import LinearSVC
    >>> LinearSVC().fit([[-1, 0], [1, 0]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = {**_RULES, "loss": rules.one_of("hinge", "squared_hinge")}
    multi_class: str
    class_weight: Any

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        C: float = 1.0,
        multi_class: str = "ovr",
        intercept_scaling: float = 1,
        fit_intercept: bool = True,
        l1_ratio: float = 0.5,
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        dual: bool | str = "auto",
        random_state: Any = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        is_joint = self.multi_class == "crammer_singer"
        if is_joint and self.penalty != "l2":
            raise ValueError(
                f"multi_class='crammer_singer' needs penalty='l2', not {self.penalty!r}."
            )
        X, y = self._validate(X, y, order="C")
        counts = rules.checked_sample_weight(sample_weight, len(y))
        codes, weights, totals = self._encode_labels(y, self.class_weight, counts)
        k = len(totals)
        rows = np.flatnonzero(weights)
        self._present = totals > 0
        limits.check_weights_fit(1, X.shape[1])
        limits.check_machines_fit(Scheme("ovr", self._present), len(y), 3 * X.shape[1], lines=0)
        owners = np.array([1]) if k == 2 else np.flatnonzero(self._present)
        codes = codes[rows]
        start = self._previous(1 if k == 2 else k)
        if start is not None and k > 2:
            start = start[0][owners], start[1][owners]

        def against_the_rest(owner: int) -> Loss:
            own = codes == owner
            # As in LIBLINEAR, a class's weight counts only in its own machine.
            cost = weights[rows] if k == 2 else np.where(own, weights[rows], counts[rows])
            return ScalarLoss.hinge(2.0 * own - 1, self.C * cost, self.loss == "squared_hinge")

        losses: list[Callable[[], Loss]] = [partial(against_the_rest, c) for c in owners.tolist()]
        if is_joint and k == 2:
            # Two joint machines are each other's negatives, which makes this a plain hinge loss.
            losses = [partial(ScalarLoss.hinge, 2.0 * codes - 1, 2 * self.C * weights[rows], False)]
        elif is_joint:
            labels = owners.searchsorted(codes)
            losses = [partial(CrammerSinger, labels, self.C * weights[rows], len(owners))]
        machines, warning = self._train(X, rows, losses, start, progress)
        self.coef_ = machines.coef
        intercept = machines.intercept
        if k > 2 and len(owners) < k:
            self.coef_ = np.zeros((k, X.shape[1]))
            intercept = np.full(k, -1.0)
            self.coef_[owners] = machines.coef
            intercept[owners] = machines.intercept
        self.intercept_ = intercept if self.fit_intercept else 0.0
        return warning


@with_shared_docs
class LinearSVR(MarginRegressor, ExactLinear):
    """Linear support vector regression.

    Minimises ``penalty(w) + C * sum(weight * loss(|y - f(x)| - epsilon))``.

    Parameters
    ----------
    epsilon : float, default=0.0
        Errors up to this size cost nothing.
    penalty : {"l2", "l1", "elasticnet"}, default="l2"
        ``|w|^2 / 2``, ``sum|w|``, or a mix of the two. The last two give exact zeros.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        ``max(0, t)`` or its square.
    C : float, default=1.0
        The cost of an error beyond ``epsilon``.
    intercept_scaling : float, default=np.inf
        The intercept is free, so a shift of the targets only shifts the predictions. A finite
        value makes it the penalised weight of a constant feature; scikit-learn's default is 1.
    {linear}
    {running}

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The feature weights.
    intercept_ : ndarray of shape (1,)
        The constant term; 0.0 if ``fit_intercept=False``.
    {linear_attributes}
    {features}

    Examples
    --------
    >>> from svmkit import LinearSVR
    >>> LinearSVR().fit([[0], [1], [2]], [1000, 1001, 1002]).predict([[3]]).round(3).tolist()
    [1003.0]
    """

    _rules: ClassVar = {
        **_RULES,
        "loss": rules.one_of("epsilon_insensitive", "squared_epsilon_insensitive"),
    }
    epsilon: float

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        penalty: str = "l2",
        loss: str = "epsilon_insensitive",
        C: float = 1.0,
        intercept_scaling: float = math.inf,
        fit_intercept: bool = True,
        l1_ratio: float = 0.5,
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        dual: bool | str = "auto",
        random_state: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        X, y = self._validate(X, y, order="C")
        weights = rules.checked_sample_weight(sample_weight, len(y))
        rows = np.flatnonzero(weights)
        start = self._previous(1)
        y = rules.checked_targets(y)[rows]
        level = 0.0
        if self.fit_intercept and math.isinf(self.intercept_scaling):
            level = float(np.median(y))
            start = start and (start[0], start[1] - level)
        squared = self.loss.startswith("squared")
        loss = partial(ScalarLoss.tube, y - level, self.C * weights[rows], self.epsilon, squared)
        machines, warning = self._train(X, rows, [loss], start, progress)
        self.coef_ = machines.coef[0]
        self.intercept_ = machines.intercept + level if self.fit_intercept else 0.0
        return warning


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """Return the C up to which ``LinearSVC(penalty="l1")`` has no weight other than zero.

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The training rows.
    y : array-like of shape (n_samples,)
        Their classes.
    loss : {"squared_hinge", "hinge", "log"}, default="squared_hinge"
        As in ``LinearSVC``; "log" is for logistic regression.
    fit_intercept : bool, default=True
        As in ``LinearSVC``.
    intercept_scaling : float, default=1.0
        As in ``LinearSVC``. A penalised intercept counts as a weight, and a free one does not.

    Returns
    -------
    float
        The bound. With the hinge loss and a free intercept, the weights may stay zero for a
        somewhat larger C too. For the elastic net, multiply it by ``l1_ratio``.

    Examples
    --------
    >>> from svmkit import l1_min_c
    >>> l1_min_c([[-1], [1]], [0, 1])
    0.25
    """
    rules.check_values(
        "l1_min_c", locals(), {**_RULES, "loss": rules.one_of("squared_hinge", "hinge", "log")}
    )
    X, y = check_X_y(rules.canonical(X), y, accept_sparse="csr", dtype=[np.float64, np.float32])
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError("l1_min_c needs at least two classes, but y has 1 class.")
    is_free = fit_intercept and math.isinf(intercept_scaling)
    steepest = 0.0
    for owner in range(len(classes) == 2, len(classes)):
        # Minus each row's slope at w = 0, with the best intercept if that is free.
        pull = 2.0 * (codes == owner) - 1
        if is_free:
            balance = pull.mean()
            pull = (pull - balance) / (1 + abs(balance) if loss == "hinge" else 1)
        elif fit_intercept:
            steepest = max(steepest, intercept_scaling * abs(pull.sum()))
        steepest = max(steepest, np.abs(pull @ X).max())
    if not steepest:
        raise ValueError("No feature is related to y, so the weights are zero for every C.")
    return float({"squared_hinge": 0.5, "hinge": 1, "log": 2}[loss] / steepest)
