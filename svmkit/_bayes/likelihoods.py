"""How targets depend on the outputs of a sparse Bayesian model, and the weights' posterior."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from svmkit._dense.tiles import spans
from svmkit._plan import relevance as policy
from svmkit._typing import Floats

_LEAST_NOISE = 1e-6  # as a variance, of targets whose own is 1
# Re-estimates of the noise, and the relative change at which it has settled.
_MOST_NOISE_UPDATES = 20
_NOISE_SETTLED = 1e-3
# Newton steps to the mode, and the decrement in nats under which it has been reached.
_MOST_NEWTON_STEPS = 100
_AT_MODE = 1e-7

#: Raises if the work is to end, for Ctrl-C or `max_time`.
Check = Callable[[], None]


class Posterior(NamedTuple):
    """Gaussian weights. Near their mean, sample i acts as a target with `precisions[i]`."""

    mean: Floats  # (n_functions,)
    covariance: Floats  # (n_functions, n_functions)
    precisions: Floats  # (n_samples,)
    gradient: Floats  # (n_samples,), of the log-likelihood in each output
    evidence: float  # the log marginal likelihood, but for a constant
    noise: float = 0.0  # the variance that it assumed, in a regression


def weighted_products(basis: Floats, weights: Floats, check: Check) -> Floats:
    """Return basis @ diag(weights) @ basis.T, for a basis of shape (n_functions, n_samples)."""
    products = np.zeros((len(basis), len(basis)))
    per_call = math.ceil(policy.OPERATIONS_PER_CALL / len(basis) ** 2)
    for samples in spans(0, len(weights), per_call):
        check()
        scaled = basis[:, samples] * np.sqrt(weights[samples])
        products += scaled @ scaled.T
    return products


def _solved(hessian: Floats, variances: Floats) -> tuple[Floats, float]:
    """Return the covariance, and half the log of how far the data have narrowed the prior."""
    factor, is_lower = cho_factor(hessian + np.diag(1 / variances), check_finite=False)
    narrowing = np.log(factor.diagonal()).sum() + np.log(variances).sum() / 2
    covariance = cho_solve((factor, is_lower), np.eye(len(variances)), check_finite=False)
    return covariance, float(narrowing)


@dataclass(frozen=True)
class Gaussian:
    y: Floats  # (n_samples,)
    sample_weight: Floats

    def posterior(
        self, basis: Floats, variances: Floats, start: Floats, noise: float, check: Check
    ) -> Posterior:
        """Fit weights with these prior variances to `basis`, (n_functions, n_samples).

        `start`, (n_functions,), is a guess of the weights, and `noise` of the noise. That is
        re-estimated too, from the residuals and the weights that the data decide.
        """
        products = weighted_products(basis, self.sample_weight, check)
        total = self.sample_weight.sum()
        mean = start
        residuals = self.y - start @ basis
        for _ in range(_MOST_NOISE_UPDATES):
            check()
            covariance, narrowing = _solved(products / noise, variances)
            slope = basis @ (self.sample_weight * residuals) / noise - mean / variances
            mean = mean + covariance @ slope
            residuals = self.y - mean @ basis
            assumed = noise
            error = float(self.sample_weight @ residuals**2)
            determined = len(basis) - covariance.diagonal() @ (1 / variances)
            noise = min(max(error / max(total - determined, 1e-6), _LEAST_NOISE), 2.0)
            if abs(noise / assumed - 1) < _NOISE_SETTLED:
                break
        misfit = error / assumed + mean @ (mean / variances) + total * math.log(assumed)
        precisions = self.sample_weight / assumed
        evidence = -misfit / 2 - narrowing
        return Posterior(mean, covariance, precisions, precisions * residuals, evidence, assumed)


@dataclass(frozen=True)
class Bernoulli:
    y: Floats  # (n_samples,), +1 or -1
    sample_weight: Floats

    def posterior(
        self, basis: Floats, variances: Floats, start: Floats, noise: float, check: Check
    ) -> Posterior:
        """Laplace's approximation, at the mode that Newton's method finds. Shapes as above."""

        def loss(w: Floats) -> float:
            misfit = self.sample_weight @ np.logaddexp(0, -self.y * (w @ basis))
            return float(misfit + w @ (w / variances) / 2)

        mean = min(start, np.zeros(len(basis)), key=loss)
        current = loss(mean)
        for _ in range(_MOST_NEWTON_STEPS):
            wrong = expit(-self.y * (mean @ basis))
            precisions = self.sample_weight * wrong * (1 - wrong)
            gradient = self.sample_weight * self.y * wrong
            covariance, narrowing = _solved(weighted_products(basis, precisions, check), variances)
            slope = basis @ gradient - mean / variances
            step = covariance @ slope
            if not slope @ step > _AT_MODE:
                break
            while (trial := loss(mean + step)) > current:
                step /= 2
            mean = mean + step
            current = trial
        return Posterior(mean, covariance, precisions, gradient, -current - narrowing)


Likelihood = Gaussian | Bernoulli
