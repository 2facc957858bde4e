"""How targets depend on the outputs of a sparse Bayesian model, and the weights' posterior."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit

from svmkit._dense.tiles import spans
from svmkit._typing import Floats

_LEAST_NOISE = 1e-6  # as a variance, of targets whose own is 1
_OPERATIONS_PER_CALL = 4e9  # about a twentieth of a second, between two looks at the clock

#: Raises if the work is to end, for Ctrl-C or `max_time`.
Check = Callable[[], None]


class Posterior(NamedTuple):
    """Gaussian weights. Near their mean, row i acts as a target with `precisions[i]`."""

    mean: Floats
    covariance: Floats
    precisions: Floats
    pulls: Floats  # the slope of the log-likelihood in each output
    evidence: float  # the log marginal likelihood, but for a constant
    noise: float = 0.0  # the variance that it assumed, in a regression


def weighted_products(basis: Floats, weights: Floats, check: Check) -> Floats:
    """Return basis @ diag(weights) @ basis.T."""
    products = np.zeros((len(basis), len(basis)))
    for samples in spans(0, len(weights), math.ceil(_OPERATIONS_PER_CALL / len(basis) ** 2)):
        check()
        scaled = basis[:, samples] * np.sqrt(weights[samples])
        products += scaled @ scaled.T
    return products


def _solved(hessian: Floats, variances: Floats) -> tuple[Floats, float]:
    """Return the covariance, and half the log of how far the data have narrowed the prior."""
    factor = cho_factor(hessian + np.diag(1 / variances), check_finite=False)
    narrowing = np.log(factor[0].diagonal()).sum() + np.log(variances).sum() / 2
    return cho_solve(factor, np.eye(len(variances)), check_finite=False), float(narrowing)


@dataclass(frozen=True)
class Gaussian:
    y: Floats
    weights: Floats

    def posterior(
        self, basis: Floats, variances: Floats, start: Floats, noise: float, check: Check
    ) -> Posterior:
        """Fit weights with these prior variances to `basis`, which has a row for each.

        `start` is a guess of the weights, and `noise` of the noise. That is re-estimated too, from
        the misses and the weights that the data decide.
        """
        products = weighted_products(basis, self.weights, check)
        total = self.weights.sum()
        mean = start
        misses = self.y - start @ basis
        for _ in range(20):
            check()
            covariance, narrowing = _solved(products / noise, variances)
            mean = mean + covariance @ (basis @ (self.weights * misses) / noise - mean / variances)
            misses = self.y - mean @ basis
            assumed = noise
            error = float(self.weights @ misses**2)
            determined = len(basis) - covariance.diagonal() @ (1 / variances)
            noise = min(max(error / max(total - determined, 1e-6), _LEAST_NOISE), 2.0)
            if abs(noise / assumed - 1) < 1e-3:
                break
        misfit = error / assumed + mean @ (mean / variances) + total * math.log(assumed)
        precisions = self.weights / assumed
        evidence = -misfit / 2 - narrowing
        return Posterior(mean, covariance, precisions, precisions * misses, evidence, assumed)


@dataclass(frozen=True)
class Bernoulli:
    y: Floats  # +1 or -1
    weights: Floats

    def posterior(
        self, basis: Floats, variances: Floats, start: Floats, noise: float, check: Check
    ) -> Posterior:
        """Laplace's approximation, at the mode that Newton's method finds."""

        def loss(w: Floats) -> float:
            misfit = self.weights @ np.logaddexp(0, -self.y * (w @ basis))
            return float(misfit + w @ (w / variances) / 2)

        mean = min(start, np.zeros(len(basis)), key=loss)
        current = loss(mean)
        for _ in range(100):
            wrong = expit(-self.y * (mean @ basis))
            precisions = self.weights * wrong * (1 - wrong)
            pulls = self.weights * self.y * wrong
            covariance, narrowing = _solved(weighted_products(basis, precisions, check), variances)
            slope = basis @ pulls - mean / variances
            step = covariance @ slope
            if not slope @ step > 1e-7:
                break
            while (trial := loss(mean + step)) > current:
                step /= 2
            mean = mean + step
            current = trial
        return Posterior(mean, covariance, precisions, pulls, -current - narrowing)


Likelihood = Gaussian | Bernoulli
