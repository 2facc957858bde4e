"""Chooses the size of a sparse Bayesian model, and calibrates it, on held-out samples.

The evidence alone is not to be trusted. It sets a prior variance for each sample, so it overfits:
with many features or a narrow kernel, each basis function explains its own sample's noise, the
estimate of the noise falls, and more functions join, until the model interpolates. And the
posterior does not know that its functions were picked for their fit, so it is too sure.

So the model grows in stages, and beside it the models of a few folds. Their loss on held-out
samples picks the stage, and gives the noise of a regression or the scale of log-odds.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmkit._bayes.candidates import Candidates
from svmkit._bayes.folds import Folds, make_folds
from svmkit._bayes.likelihoods import Bernoulli, Check, Likelihood
from svmkit._bayes.solver import INTERCEPT_VARIANCE, Relevance, SparseBayes
from svmkit._monitor import Status
from svmkit._plan import relevance as policy
from svmkit._threads import OutOfTime
from svmkit._typing import Floats

_SLOPE_VARIANCE = 4.0  # a weak prior, which keeps the slope finite on separable samples


class Calibration(NamedTuple):
    loss: float  # the held-out negative log-likelihood per sample, but for a constant
    slope: float = 1.0
    offset: float = 0.0
    noise: float = 0.0

    def applied(self, model: Relevance) -> Relevance:
        mean = self.slope * model.mean
        mean[0] += self.offset
        return model._replace(mean=mean, noise=max(model.noise, self.noise))


class _Stage(NamedTuple):
    cost: float  # the held-out loss per sample, plus a charge for each vector
    model: Relevance


def validated_model(
    candidates: Candidates, likelihood: Likelihood, tol: float, max_steps: int, n_pairs: int = 1
) -> Relevance:
    """Return the best stage's model. If time runs out before one is validated, the latest.

    Among `n_pairs` pairs of classes some look overconfident by chance, and coupling lets one timid
    pair blur all the probabilities. So shrinking a pair must gain log(n_pairs) nats more.
    """
    whole = SparseBayes(candidates, likelihood, tol)
    stages: list[_Stage] = []
    try:
        candidates.hold()
        folds = make_folds(candidates, likelihood)
        if folds.held_out:
            _grow(whole, folds, max_steps, math.log(n_pairs), stages)
        else:
            whole.solve(len(candidates), max_steps)
    except OutOfTime:
        whole.status = Status.TIME_LIMIT
    if len(stages) < 2:
        return whole.model()
    best = min(stages, key=lambda stage: stage.cost).model
    return best._replace(steps=whole.steps, status=whole.status)


def _grow(
    whole: SparseBayes,
    folds: Folds,
    max_steps: int,
    hurdle: float,
    stages: list[_Stage],
) -> None:
    """Append each stage's calibrated model, from the one with only an intercept on."""
    likelihood = whole.likelihood
    weights = likelihood.sample_weight
    parts = [
        SparseBayes(whole.candidates, replace(likelihood, sample_weight=weights * ~held), whole.tol)
        for held in folds.held_out
    ]
    n_samples = int(np.count_nonzero(folds.is_distinct))
    n_held_out = int(np.count_nonzero(folds.is_distinct & np.any(folds.held_out, axis=0)))
    vector_cost = (
        policy.COST_OF_A_CLASSIFICATION_VECTOR
        if isinstance(likelihood, Bernoulli)
        else policy.COST_OF_A_REGRESSION_VECTOR
    )
    most_vectors = 0
    while True:
        calibration = _calibration(whole, parts, folds, n_held_out, hurdle)
        cost = calibration.loss + vector_cost * len(whole.used) / n_samples
        if not len(whole.used):
            cost += hurdle / n_held_out
        stages.append(_Stage(cost, calibration.applied(whole.model())))
        least = min(stage.cost for stage in stages)
        if not whole.is_full or cost > least + policy.CLEARLY_WORSE / math.sqrt(n_held_out):
            return
        most_vectors = policy.next_limit(most_vectors, n_samples)
        whole.solve(most_vectors, max_steps)
        for part in parts:
            if part.is_full:
                part.solve(math.ceil(most_vectors * (1 - 1 / policy.N_FOLDS)), max_steps)


def _calibration(
    whole: SparseBayes, parts: list[SparseBayes], folds: Folds, n_held_out: int, hurdle: float
) -> Calibration:
    outputs = []
    variances = []
    for part, held in zip(parts, folds.held_out, strict=True):
        whole.candidates.check()
        basis = part.basis[:, held]
        outputs.append(part.posterior.mean @ basis)
        variances.append(np.einsum("ij,ij->j", part.posterior.covariance @ basis, basis))
    samples = np.concatenate([np.flatnonzero(held) for held in folds.held_out])
    y = whole.likelihood.y[samples]
    shares = whole.likelihood.sample_weight[samples]
    shares = shares / shares.sum()
    if isinstance(whole.likelihood, Bernoulli):
        held_out = Bernoulli(y, n_held_out * shares)
        return _shrinkage(np.concatenate(outputs), held_out, hurdle, whole.candidates.check)
    error = float(shares @ (y - np.concatenate(outputs)) ** 2)
    # The error bars add the posterior's variance. Its median ignores a few far-out samples.
    explained = float(np.median(np.concatenate(variances)))
    return Calibration(math.log(error + np.finfo(float).eps) / 2, noise=error - explained)


def _shrinkage(margins: Floats, held_out: Bernoulli, hurdle: float, check: Check) -> Calibration:
    """Platt scaling of margins, (n_held_out,), if it clearly helps and lowers the confidence."""

    def loss(log_odds: Floats) -> float:
        losses = np.logaddexp(0, -held_out.y * log_odds)
        return float(np.average(losses, weights=held_out.sample_weight))

    basis = np.stack([np.ones(len(margins)), margins])
    prior = np.array([INTERCEPT_VARIANCE, _SLOPE_VARIANCE])
    offset, slope = held_out.posterior(basis, prior, np.zeros(2), 0, check).mean
    plain = Calibration(loss(margins))
    if not 0 < slope < 1:
        return plain
    charge = (policy.COST_OF_CALIBRATION + hurdle) / held_out.sample_weight.sum()
    shrunk = loss(offset + slope * margins) + charge
    return Calibration(shrunk, slope, offset) if shrunk < plain.loss else plain
