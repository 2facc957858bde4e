"""RVC and RVR."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import linalg
from sklearn.base import ClassifierMixin, RegressorMixin

from svmkit import _validation as rules
from svmkit._bayes.likelihoods import Bernoulli, Gaussian
from svmkit._bayes.solver import Relevance, SparseBayes
from svmkit._docs import with_shared_docs
from svmkit._estimators.kernel_model import KernelModel
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import KernelPredictor
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._training import limits
from svmkit._training.progress import Progress
from svmkit._training.tasks import BinaryTasks
from svmkit._typing import Floats

_PARALLEL_FROM_ROWS = 500


def _as_counts(weights: Floats) -> Floats:
    """Weights that sum to less than their rows are a normalisation, not a lack of evidence."""
    return weights / min(1, weights[weights > 0].mean())


class RelevanceMachine(KernelModel):
    _rules: ClassVar = {
        **KernelModel._rules,
        "max_iter": rules.integer(0),
        "multi_class": rules.one_of("ovo", "ovr"),
    }
    tol: float
    max_iter: int
    cache_size: float

    def _publish(self, X: Any, machines: list[Relevance]) -> Warning | None:
        self.relevance_ = np.unique(np.concatenate([machine.rows for machine in machines]))
        self.relevance_vectors_ = self._copy_of_rows(X, self.relevance_)
        self.dual_coef_: Floats = np.zeros((len(machines), len(self.relevance_)))
        for line, (rows, posterior, _, _) in zip(self.dual_coef_, machines, strict=True):
            line[self.relevance_.searchsorted(rows)] = posterior.mean[1:]
        self.intercept_ = np.array([machine.posterior.mean[0] for machine in machines])
        self.n_iter_ = max(machine.steps for machine in machines)
        statuses = np.array([machine.status for machine in machines])
        return self._convergence_warning(statuses, f"{len(self.relevance_)} relevance vectors")

    def _expansion(self) -> Expansion:
        kernel, vectors = self._fitted_kernel(), self.relevance_vectors_
        return self._checked(Expansion(kernel, vectors, self.dual_coef_, self.intercept_))


@with_shared_docs
class RVR(RegressorMixin, RelevanceMachine):
    """Relevance vector regression: a sparse Bayesian kernel model, with error bars and no ``C``.

    Parameters
    ----------
    {kernel}
    {relevance}
    {running}

    Attributes
    ----------
    {relevance_attributes}
    noise_std_ : float
        The estimated standard deviation of the noise in a target of weight 1.
    covariance_ : ndarray of shape (1 + n_relevance, 1 + n_relevance)
        The posterior covariance of the intercept, and then the coefficients.
    {features}

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import RVR
    >>> X = np.linspace(-10, 10, 200)[:, None]
    >>> y = np.sinc(X[:, 0] / np.pi) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = RVR(gamma=0.1).fit(X, y)
    >>> len(model.relevance_) < 10, round(model.noise_std_, 1)
    (True, 0.1)
    """

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-2,
        max_iter: int = 100_000,
        cache_size: float = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        X, y, counts = self._training_data(X, y, sample_weight)
        rows = np.flatnonzero(counts)
        y, weights = rules.checked_targets(y)[rows], _as_counts(counts)[rows]
        level = y[0] + np.average(y - y[0], weights=weights)
        unit = math.sqrt(np.average((y - level) ** 2, weights=weights)) or 1.0
        likelihood = Gaussian((y - level) / unit, weights)
        gram = self._training_gram(X, counts, False, progress)
        solver = SparseBayes(gram, rows, likelihood, self.cache_size * 2**20, self.tol)
        machine = solver.solve(self.max_iter, progress.task())
        warning = self._publish(X, [machine])
        self.dual_coef_, self.intercept_ = unit * self.dual_coef_, unit * self.intercept_ + level
        self.noise_std_ = unit * math.sqrt(machine.posterior.noise)
        self.covariance_ = unit**2 * machine.posterior.covariance
        return warning

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Return the mean of each row's predicted target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.
        return_std : bool, default=False
            Whether to return its standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            Only with ``return_std``: the noise and the coefficients' uncertainty together. It does
            not grow far from the data, where the basis functions vanish.
        """
        if not return_std:
            return self._single_margin(X)
        X, model = self._new_rows(X), self._expansion()
        # Further machines, whose squared margins add up to the variance.
        sizes = np.sqrt(self.covariance_.diagonal())
        spectrum, axes = linalg.eigh(self.covariance_ / sizes / sizes[:, None])
        root = (axes * np.sqrt(np.maximum(spectrum, 0))).T * sizes
        lines = np.vstack([np.append(model.intercept, model.coef), root])
        with Workers(self.n_jobs) as workers:
            model = replace(model, coef=lines[:, 1:], intercept=lines[:, 0])
            both = KernelPredictor(model, self._basis(model), workers).evaluate(
                X, lambda z: np.stack([z[0], linalg.norm(z[1:], axis=0)])
            )
        return both[:, 0].copy(), np.hypot(both[:, 1], self.noise_std_)


@with_shared_docs
class RVC(ClassifierMixin, RelevanceMachine):
    """Relevance vector classification: a sparse Bayesian kernel model, with no ``C``.

    Each machine's margin is its log-odds, so probabilities need no calibration.

    Parameters
    ----------
    {kernel}
    {relevance}
    {class_weight}
    multi_class : {"ovo", "ovr"}, default="ovo"
        A machine for each pair of classes, with coupled probabilities, or one for each class.
    {running}

    Attributes
    ----------
    {classes}
    {relevance_attributes}
    {features}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from svmkit import RVC
    >>> X, y = make_moons(300, noise=0.2, random_state=0)
    >>> model = RVC().fit(X, y)
    >>> len(model.relevance_) < 10, model.score(X, y) > 0.95
    (True, True)
    """

    class_weight: Any
    multi_class: str

    def __init__(
        self,
        *,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: str | float = "scale",
        coef0: float = 0.0,
        tol: float = 1e-2,
        max_iter: int = 100_000,
        cache_size: float = 1000,
        class_weight: Any = None,
        multi_class: str = "ovo",
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        X, y, counts = self._training_data(X, y, sample_weight)
        labels = self._encode_labels(y, self.class_weight, _as_counts(counts))
        self._multi_class, self._present = self.multi_class, labels.totals > 0
        scheme, members = Scheme(self._multi_class, self._present), labels.members()
        limits.check_machines_fit(scheme, len(y), min(len(y), 10 * scheme.n_classes), lines=0)
        gram = self._training_gram(X, counts * (labels.weights > 0), False, progress)
        tasks, budget = BinaryTasks(scheme, members), self.cache_size * 2**20
        progress.n_tasks = len(tasks)

        def fit(task: int) -> Relevance:
            rows, signs = tasks[task]
            likelihood = Bernoulli(signs, labels.weights[rows])
            solver = SparseBayes(gram, rows, likelihood, budget, self.tol)
            return solver.solve(self.max_iter, progress.task())

        sizes = sorted(map(len, members))
        largest = sum(sizes[-2:] if scheme.is_pairwise else sizes)
        is_parallel = gram.thread_safe and largest >= _PARALLEL_FROM_ROWS
        at_once = max(1, int(budget // (8 * largest**2))) if is_parallel else 1
        warning = self._publish(X, progress.workers.map(fit, range(len(tasks)), at_once))
        self.dual_coef_ = tasks.spread(self.dual_coef_)
        self.intercept_ = tasks.spread(self.intercept_) + tasks.intercept
        return warning

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability.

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
        return self._evaluate(X, Scheme(self._multi_class, self._present).probabilities)

    def decision_function(self, X: Any) -> Floats:
        """Return the log-odds of the second of two classes, or of more, their log-probabilities.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            The scores.
        """
        if len(getattr(self, "classes_", ())) == 2:
            return self._single_margin(X)
        return np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_.take(codes)
