"""Fits relevance vector machines."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmkit._bayes.candidates import Candidates
from svmkit._bayes.likelihoods import Bernoulli, Gaussian, Likelihood
from svmkit._bayes.selection import validated_model
from svmkit._bayes.solver import Relevance
from svmkit._fit import limits
from svmkit._fit.calibration import Solved
from svmkit._fit.driver import Fit, Trainer, Wave, train
from svmkit._fit.problems import ClassProblems, Problems
from svmkit._fit.progress import Progress
from svmkit._fit.svm import KernelMatrix
from svmkit._gram.base import Gram
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._model.model import Model
from svmkit._plan.relevance import side_by_side
from svmkit._typing import Floats, Indices
from svmkit.kernels._basis import Basis


class RelevanceSettings(NamedTuple):
    tol: float
    max_iter: int
    cache_bytes: float


class Uncertainty(NamedTuple):
    """Of a regression."""

    noise_std: float
    covariance: Floats  # of the intercept, and then the coefficients


def as_counts(weights: Floats) -> Floats:
    """Weights that sum to less than their samples are a normalisation, not a lack of evidence."""
    return weights / min(1, weights[weights > 0].mean())


def fit_relevance(
    matrix: KernelMatrix, problems: Problems, settings: RelevanceSettings, progress: Progress
) -> tuple[Fit, Uncertainty | None]:
    """Return the model, whose margins in a classification are log-odds."""
    if isinstance(problems, ClassProblems):
        n_vectors = min(len(problems.weights), 10 * problems.scheme.n_classes)
        limits.check_models_fit(problems, n_vectors, n_coef_rows=0)
    trainer = _RelevanceTrainer(matrix.gram, problems, settings, progress)
    train(trainer)
    models = trainer.models
    samples = np.unique(np.concatenate([np.arange(0), *(own.samples for own in models.values())]))
    coef = np.zeros((len(problems), len(samples)))
    for index, model in models.items():
        coef[index, samples.searchsorted(model.samples)] = trainer.unit * model.mean[1:]
        trainer.intercept[index] = trainer.unit * model.mean[0] + trainer.level
    basis = Basis.of_samples(matrix.kernel, matrix.X, samples)
    support = Support(samples, np.array([len(samples)]), (len(problems.weights),))
    function = KernelExpansion(basis, coef, trainer.intercept, None, support)
    report = trainer.report.of(problems.fitted)
    if classes := problems.classes(None):
        return Fit(Model(function, replace(classes, has_log_odds=True)), report), None
    noise_std = trainer.unit * math.sqrt(models[0].noise)
    return Fit(Model(function), report), Uncertainty(
        noise_std, trainer.unit**2 * models[0].covariance
    )


class _RelevanceTrainer(Trainer):
    def __init__(
        self, gram: Gram, problems: Problems, settings: RelevanceSettings, progress: Progress
    ) -> None:
        super().__init__(problems, progress)
        self.gram = gram
        self.settings = settings
        self.models: dict[int, Relevance] = {}
        self.intercept = problems.constants.copy()
        # A regression is solved for standardised targets.
        self.level = 0.0
        self.unit = 1.0
        if not isinstance(problems, ClassProblems):
            samples, y = problems.ascending(0)
            weights = problems.weights[samples]
            self.level = y[0] + np.average(y - y[0], weights=weights)
            self.unit = math.sqrt(np.average((y - self.level) ** 2, weights=weights)) or 1.0

    def waves(self) -> Iterator[Wave]:
        sizes = sorted(map(len, self.problems.members))
        largest = sum(sizes[-2:] if self.problems.is_packed else sizes)
        at_once = side_by_side(largest, self.settings.cache_bytes, self.gram.costs.is_thread_safe)
        jobs = self.problems.fitted.tolist()
        yield Wave(jobs, self._solve, at_once, lambda: "the evidence, raised a vector at a time")

    def is_too_late(self) -> bool:
        return self.progress.is_late()

    def stand_in(self, missing: Indices) -> None:
        """Take the log-odds of the classes' total weights alone."""
        assert isinstance(self.problems, ClassProblems)  # a regression is always begun
        positive, negative = self.problems.scheme.side_totals(self.problems.labels.totals)
        self.intercept[missing] = np.log(positive[missing] / negative[missing])

    def _solve(self, index: int) -> tuple[Solved, ...]:
        problems = self.problems
        samples, y = problems.ascending(index)
        weights = problems.weights[samples]
        likelihood: Likelihood
        if isinstance(problems, ClassProblems):
            likelihood = Bernoulli(y, weights)
        else:
            likelihood = Gaussian((y - self.level) / self.unit, weights)
        tol, max_iter, cache_bytes = self.settings
        candidates = Candidates(self.gram, samples, cache_bytes, self.progress.task())
        n_pairs = len(problems.fitted) if problems.is_packed else 1
        model = validated_model(candidates, likelihood, tol, max_iter, n_pairs)
        self.models[index] = model
        self.report.record(index, np.nan, np.nan, model.steps, model.status)
        return ()
