"""Maximises the evidence of a model whose basis functions are a constant and a kernel's columns.

As in the SVM solver, steps are taken within a small pool of functions, and one pass over the kernel
matrix then shows which of the others should join the next.
"""

from typing import NamedTuple

import numpy as np

from svmkit._bayes import steps
from svmkit._bayes.candidates import Candidates
from svmkit._bayes.likelihoods import Likelihood, Posterior, weighted_products
from svmkit._monitor import Status
from svmkit._plan import relevance as policy
from svmkit._typing import Floats, Indices

INTERCEPT_VARIANCE = 1e4  # beside targets or log-odds of about 1, that is no constraint


class Relevance(NamedTuple):
    samples: Indices  # the relevance vectors, ascending
    mean: Floats  # (1 + n_vectors,): of the intercept, and then their coefficients
    covariance: Floats  # (1 + n_vectors, 1 + n_vectors)
    noise: float  # as a variance, in a regression
    steps: int
    status: Status


class SparseBayes:
    """One model. A sample without weight in the likelihood offers no basis function either.

    If time runs out in `solve`, the model stays as it was after the last complete step.
    """

    def __init__(self, candidates: Candidates, likelihood: Likelihood, tol: float) -> None:
        self.candidates = candidates
        self.likelihood = likelihood
        self.tol = tol
        self.used = np.empty(0, np.intp)
        self.variances = np.array([INTERCEPT_VARIANCE])
        self.basis = np.ones((1, len(candidates)))  # (1 + len(used), n_samples)
        self.posterior = likelihood.posterior(
            self.basis, self.variances, np.zeros(1), 1, lambda: None
        )
        self.steps = 0
        self.status = Status.CONVERGED
        self.most_vectors = 0

    @property
    def is_full(self) -> bool:
        """Whether only the limit on its size may keep the model from growing."""
        return len(self.used) >= self.most_vectors and self.status == Status.CONVERGED

    def solve(self, most_vectors: int, max_steps: int) -> None:
        """Go on until the model is full, or a round raises the evidence by no more than `tol`."""
        self.most_vectors = most_vectors
        while not self.is_full and self.status == Status.CONVERGED:
            before = self.posterior.evidence
            self._work_on(self._newcomers(), max_steps)
            if not self.posterior.evidence > before + self.tol:
                break

    def model(self) -> Relevance:
        order = np.append(0, 1 + np.argsort(self.used))
        return Relevance(
            self.candidates.samples[np.sort(self.used)],
            self.posterior.mean[order],
            self.posterior.covariance[np.ix_(order, order)],
            self.posterior.noise,
            self.steps,
            self.status,
        )

    def _newcomers(self) -> Indices:
        """Return the most promising functions, and as many more spread over the promising rest."""
        n = len(self.candidates)
        posterior = self.posterior
        is_free = self.likelihood.sample_weight > 0
        is_free[self.used] = False
        if n <= policy.ALL_JOIN_UP_TO:
            return np.flatnonzero(is_free)
        weighted = np.vstack([self.basis * posterior.precisions, posterior.gradient]).T

        def block_gains(band: slice, kernel_rows: Floats) -> Floats:
            cross = kernel_rows @ weighted
            squares = np.einsum("ij,ij,j->i", kernel_rows, kernel_rows, posterior.precisions)
            sparsity, _ = steps.sparsities(squares, cross[:, :-1], posterior)
            gain, _ = steps.gains(sparsity, cross[:, -1], 0.0)
            return gain

        gains = np.concatenate(self.candidates.scan(block_gains)) * is_free
        ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > self.tol)]
        half = policy.best_newcomers(n, len(self.used))
        best = ranked[:half]
        rest = ranked[half:]
        # The stride runs over the ranks, which do not depend on the order of the samples.
        return np.concatenate([best, rest[:: len(rest) // half + 1]])

    def _work_on(self, newcomers: Indices, max_steps: int) -> None:
        """Take steps in batches, each kept only if the evidence has really risen after it."""
        pool = np.concatenate([self.used, newcomers])
        basis = self.candidates.appended(self.basis, newcomers)
        room = (0, len(newcomers))
        variances = np.pad(self.variances, room)
        mean = np.pad(self.posterior.mean, room)
        movable = np.arange(len(basis)) > 0
        batch = policy.FIRST_STEPS
        products = None
        while True:
            if products is None:
                products = weighted_products(
                    basis, self.posterior.precisions, self.candidates.check
                )
            correlations = basis @ self.posterior.gradient
            batch = min(batch, max_steps - self.steps)
            proposed, moved = steps.improve(
                products,
                correlations,
                variances,
                self.posterior,
                movable,
                batch,
                1 + self.most_vectors,
                self.tol,
            )
            if not len(moved):
                self.status = Status.CONVERGED if batch else Status.STEP_LIMIT
                return
            kept = np.flatnonzero(proposed)
            trial = self._posterior(basis[kept], proposed[kept], mean[kept])
            gain = trial.evidence - self.posterior.evidence if trial else -np.inf
            if trial and gain > 0:
                # A regression's precisions all change by one factor.
                products = products * (self.posterior.noise / trial.noise) if trial.noise else None
                self.used = pool[kept[1:] - 1]
                self.basis = basis[kept]
                self.posterior = trial
                self.variances = proposed[kept]
                variances = proposed
                mean[:] = 0
                mean[kept] = trial.mean
                self.steps = self.steps + len(moved)
                batch = min(2 * batch, policy.MOST_STEPS)
            elif len(moved) == 1:
                movable[moved] = False
            else:
                batch = max(1, len(moved) // 4)
            self.candidates.report(max(gain, 2 * self.tol), self.tol, self.steps)

    def _posterior(self, basis: Floats, variances: Floats, start: Floats) -> Posterior | None:
        try:
            noise = self.posterior.noise
            return self.likelihood.posterior(basis, variances, start, noise, self.candidates.check)
        except np.linalg.LinAlgError:  # the functions are too alike for float64
            return None
