"""Maximises the evidence of a model whose basis functions are a constant and a kernel's columns.

As in the SVM solver, steps are taken within a small pool of functions, and one pass over the kernel
matrix then shows which of the others deserve a place in the next.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmkit._bayes import steps
from svmkit._bayes.likelihoods import Likelihood, Posterior, weighted_products
from svmkit._gram.base import Gram
from svmkit._monitor import Monitor, Status
from svmkit._typing import Floats, Indices, Reals

_NEWCOMERS, _BLOCK_VALUES = 192, 1 << 18
_INTERCEPT_VARIANCE = 1e4  # beside targets or log-odds of about 1, that is no constraint
_FIRST_STEPS, _MOST_STEPS = 8, 256


class Relevance(NamedTuple):
    rows: Indices
    posterior: Posterior  # of the intercept, and then those rows' coefficients
    steps: int
    status: Status


class SparseBayes:
    """One machine on `rows`. It holds their kernel matrix if that takes at most `budget` bytes."""

    def __init__(
        self, gram: Gram, rows: Indices, likelihood: Likelihood, budget: float, tol: float
    ) -> None:
        self.gram, self.rows, self.likelihood, self.tol = gram, rows, likelihood, tol
        self.matrix = gram.square(rows, single=False) if 8 * len(rows) ** 2 <= budget else None
        self.used = np.empty(0, np.intp)
        self.variances, self.basis = np.array([_INTERCEPT_VARIANCE]), np.ones((1, len(rows)))
        self.posterior = likelihood.posterior(self.basis, self.variances, np.zeros(1), 1)
        self.steps = 0

    def solve(self, max_steps: int, monitor: Monitor) -> Relevance:
        """Go on until a whole round raises the evidence by no more than `tol`."""
        status = None
        while status is None:
            before = self.posterior.evidence
            status = self._work_on(self._newcomers(), max_steps, monitor)
            if not self.posterior.evidence > before + self.tol:
                status = status or Status.CONVERGED
        order = np.append(0, 1 + np.argsort(self.used))
        mean, covariance = self.posterior.mean[order], self.posterior.covariance[order][:, order]
        posterior = self.posterior._replace(mean=mean, covariance=covariance)
        return Relevance(self.rows[np.sort(self.used)], posterior, self.steps, status)

    def _lines(self, places: Indices | slice) -> Reals:
        if self.matrix is not None:
            return self.matrix[places]
        return self.gram.block(self.rows, self.rows[places], single=False)

    def _newcomers(self) -> Indices:
        """Return the most promising functions, and as many more spread over the promising rest."""
        n, posterior = len(self.rows), self.posterior
        if n <= 2 * _NEWCOMERS:
            return np.setdiff1d(np.arange(n), self.used)
        weighted = np.vstack([self.basis * posterior.precisions, posterior.pulls]).T
        step = max(128, _BLOCK_VALUES // n)

        def block_gains(first: int) -> Floats:
            lines = self._lines(slice(first, first + step))
            cross = lines @ weighted
            squares = np.einsum("ij,ij,j->i", lines, lines, posterior.precisions)
            sparsity, _ = steps.sparsities(squares, cross[:, :-1], posterior)
            return steps.gains(sparsity, cross[:, -1], 0.0)[0]

        at_once = None if self.gram.thread_safe or self.matrix is not None else 1
        gains = np.concatenate(self.gram.workers.map(block_gains, range(0, n, step), at_once))
        gains[self.used] = 0
        ranked = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > self.tol)]
        half = max(_NEWCOMERS // 2, min(2 * len(self.used), n // 8))  # this pass grows dearer too
        best, rest = ranked[:half], ranked[half:]
        return np.concatenate([best, rest[:: len(rest) // half + 1]])

    def _work_on(self, newcomers: Indices, max_steps: int, monitor: Monitor) -> Status | None:
        """Take steps in batches, each kept only if the evidence has really risen after it."""
        pool = np.concatenate([self.used, newcomers])
        basis, room = np.vstack([self.basis, self._lines(newcomers)]), (0, len(newcomers))
        variances, mean = np.pad(self.variances, room), np.pad(self.posterior.mean, room)
        movable, batch, products = np.arange(len(basis)) > 0, _FIRST_STEPS, None
        while True:
            if products is None:
                products = weighted_products(basis, self.posterior.precisions)
            pulls, batch = basis @ self.posterior.pulls, min(batch, max_steps - self.steps)
            proposed, moved = steps.improve(
                products, pulls, variances, self.posterior, movable, batch, self.tol
            )
            if not len(moved):
                return None if batch else Status.STEP_LIMIT
            kept = np.flatnonzero(proposed)
            trial = self._posterior(basis[kept], proposed[kept], mean[kept])
            gain = trial.evidence - self.posterior.evidence if trial else -np.inf
            if trial and gain > 0:
                # A regression's precisions all change by one factor.
                products = products * (self.posterior.noise / trial.noise) if trial.noise else None
                self.used, self.basis = pool[kept[1:] - 1], basis[kept]
                self.posterior, self.variances = trial, proposed[kept]
                variances, mean[:], mean[kept] = proposed, 0, trial.mean
                self.steps, batch = self.steps + len(moved), min(2 * batch, _MOST_STEPS)
            elif len(moved) == 1:
                movable[moved] = False
            else:
                batch = max(1, len(moved) // 4)
            if monitor.report(max(gain, 2 * self.tol), self.tol, self.steps):
                return Status.TIME_LIMIT

    def _posterior(self, basis: Floats, variances: Floats, start: Floats) -> Posterior | None:
        try:
            return self.likelihood.posterior(basis, variances, start, self.posterior.noise)
        except np.linalg.LinAlgError:  # the functions are too alike for float64
            return None
