"""RVC and RVR."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from scipy import linalg
from sklearn.base import ClassifierMixin, RegressorMixin

from svmkit import _validation as rules
from svmkit._bayes.candidates import Candidates
from svmkit._bayes.likelihoods import Bernoulli, Gaussian
from svmkit._bayes.selection import validated_model
from svmkit._bayes.solver import Relevance
from svmkit._dense import eigen
from svmkit._dense.tiles import spans
from svmkit._docs import with_shared_docs
from svmkit._estimators.inputs import Labels
from svmkit._estimators.kernel_model import KernelModel
from svmkit._fit import limits
from svmkit._fit.progress import Progress
from svmkit._fit.tasks import BinaryTasks
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import KernelPredictor
from svmkit._model.schemes import Scheme, pairs
from svmkit._monitor import Status
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices

_PARALLEL_FROM_ROWS = 500
_TASKS_PER_BATCH = 10_000  # once time is up, skipping this many takes some milliseconds


def _as_counts(weights: Floats) -> Floats:
    """Weights that sum to less than their rows are a normalisation, not a lack of evidence."""
    return weights / min(1, weights[weights > 0].mean())


def _prior_log_odds(scheme: Scheme, totals: Floats, problems: Indices) -> Floats:
    """Return the log-odds of these binary problems from the classes' total weights alone."""
    if scheme.n_classes == 2:
        return np.log(totals[1:] / totals[0])
    if scheme.is_pairwise:
        first, last = pairs(scheme.n_classes)
        return np.log(totals[first[problems]] / totals[last[problems]])
    others = np.maximum(totals.sum() - totals[problems], np.spacing(totals.sum()))
    return np.log(totals[problems] / others)


class RelevanceMachine(KernelModel):
    _rules: ClassVar = {
        **KernelModel._rules,
        "max_iter": rules.integer(0),
        "multi_class": rules.one_of("ovo", "ovr"),
    }
    tol: float
    max_iter: int
    cache_size: float

    def _publish(self, X: Any, models: dict[int, Relevance], intercepts: Floats) -> None:
        """Set the fitted attributes. A binary problem without a model keeps its `intercepts`."""
        samples = [np.empty(0, np.intp), *(model.samples for model in models.values())]
        self.relevance_ = np.unique(np.concatenate(samples))
        self.relevance_vectors_ = self._copy_of_rows(X, self.relevance_)
        self.dual_coef_: Floats = np.zeros((len(intercepts), len(self.relevance_)))
        self.intercept_ = intercepts
        for index, model in models.items():
            self.dual_coef_[index, self.relevance_.searchsorted(model.samples)] = model.mean[1:]
            self.intercept_[index] = model.mean[0]
        self.n_iter_ = max((model.steps for model in models.values()), default=0)

    def _warning(self, models: Iterable[Relevance], n_problems: int) -> Warning | None:
        """The problems beyond `models` were not begun in time."""
        known = [model.status for model in models]
        statuses = np.full(n_problems, Status.TIME_LIMIT)
        statuses[: len(known)] = known
        return self._convergence_warning(statuses, f"{len(self.relevance_)} relevance vectors")

    def _expansion(self) -> Expansion:
        return self._checked_expansion(self.relevance_vectors_, self.dual_coef_, self.intercept_)


@with_shared_docs
class RVR(RegressorMixin, RelevanceMachine):
    """Relevance vector regression: a sparse Bayesian kernel model, with error bars and no ``C``.

    Cross-validation within ``fit`` limits the number of vectors and sets the error bars.

    Parameters
    ----------
    {kernel}
    {relevance}
    {running}

    Attributes
    ----------
    {relevance_attributes}
    noise_std_ : float
        The standard deviation of what the model cannot explain in a new target, as measured on
        held-out samples.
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
        y = rules.checked_targets(y)[rows]
        weights = _as_counts(counts)[rows]
        level = y[0] + np.average(y - y[0], weights=weights)
        unit = math.sqrt(np.average((y - level) ** 2, weights=weights)) or 1.0
        likelihood = Gaussian((y - level) / unit, weights)
        gram = self._training_gram(X, counts, False, progress)
        candidates = Candidates(gram, rows, self.cache_size * 2**20, progress.task())
        model = validated_model(candidates, likelihood, self.tol, self.max_iter)
        self._publish(X, {0: model}, np.zeros(1))
        self.dual_coef_ = unit * self.dual_coef_
        self.intercept_ = unit * self.intercept_ + level
        self.noise_std_ = unit * math.sqrt(model.noise)
        self.covariance_ = unit**2 * model.covariance
        return self._warning([model], 1)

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
        X = self._new_rows(X)
        model = self._expansion()
        # Further machines, whose squared margins add up to the variance.
        sizes = np.sqrt(self.covariance_.diagonal())
        with Workers(self.n_jobs) as workers:
            spectrum, axes = eigen.eigh(self.covariance_ / sizes / sizes[:, None], workers)
            root = (axes * np.sqrt(np.maximum(spectrum, 0))).T * sizes
            lines = np.vstack([np.append(model.intercept, model.coef), root])
            model = replace(model, coef=lines[:, 1:], intercept=lines[:, 0])
            both = KernelPredictor(model, self._basis(model), workers).evaluate(
                X, lambda z: np.stack([z[0], linalg.norm(z[1:], axis=0)])
            )
        return both[:, 0].copy(), np.hypot(both[:, 1], self.noise_std_)


@with_shared_docs
class RVC(ClassifierMixin, RelevanceMachine):
    """Relevance vector classification: a sparse Bayesian kernel model, with no ``C``.

    Each binary model's margin is its log-odds. Cross-validation within ``fit`` limits the number
    of vectors, and shrinks log-odds that are too confident.

    Parameters
    ----------
    {kernel}
    {relevance}
    class_weight : dict or "balanced", default=None
        ``predict`` returns the class with the largest probability times this weight. The
        probabilities do not depend on it. "balanced" gives every class the same total weight.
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
        weights = _as_counts(counts)
        codes = self._encode_labels(y, self.class_weight, weights).codes
        # Class weights stay out of the fit, so that the probabilities match the data.
        labels = Labels(codes, weights, np.bincount(codes, weights).astype(float))
        self._decision_weights = self.class_weight_.copy()
        self._multi_class = self.multi_class
        self._present = labels.totals > 0
        scheme = Scheme(self._multi_class, self._present)
        members = labels.members()
        limits.check_machines_fit(scheme, len(y), min(len(y), 10 * scheme.n_classes), lines=0)
        gram = self._training_gram(X, counts, False, progress)
        tasks = BinaryTasks(scheme, members)
        budget = self.cache_size * 2**20
        progress.n_tasks = len(tasks)
        n_pairs = len(tasks) if scheme.is_pairwise else 1
        models: dict[int, Relevance] = {}

        def fit(task: int) -> None:
            if progress.seconds_left <= 0:
                return
            samples, signs = tasks[task]
            candidates = Candidates(gram, samples, budget, progress.task())
            likelihood = Bernoulli(signs, weights[samples])
            model = validated_model(candidates, likelihood, self.tol, self.max_iter, n_pairs)
            models[int(tasks.machines[task])] = model

        sizes = sorted(map(len, members))
        largest = sum(sizes[-2:] if scheme.is_pairwise else sizes)
        is_parallel = gram.thread_safe and largest >= _PARALLEL_FROM_ROWS
        at_once = max(1, int(budget // (8 * largest**2))) if is_parallel else 1
        for batch in spans(0, len(tasks), _TASKS_PER_BATCH):
            if progress.seconds_left > 0:
                progress.workers.map(fit, range(len(tasks))[batch], at_once)
        intercepts = tasks.intercept.copy()
        intercepts[tasks.machines] = _prior_log_odds(scheme, labels.totals, tasks.machines)
        self._publish(X, models, intercepts)
        return self._warning(models.values(), len(tasks))

    def _class_factors(self) -> Floats:
        """Models from version 0.1.0 have their class weights in their probabilities already."""
        return getattr(self, "_decision_weights", np.ones(len(self.classes_)))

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
        """Return the log of each class's probability times its class weight.

        For two classes, return the second's less the first's: the log-odds, without class weights.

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
            first, second = np.log(self._class_factors())
            return self._single_margin(X) + (second - first)
        weighted = self.predict_proba(X) * self._class_factors()
        return np.log(np.maximum(weighted, np.finfo(float).tiny))

    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the largest probability times class weight, for each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        codes = (self.predict_proba(X) * self._class_factors()).argmax(axis=1)
        return self.classes_.take(codes)
