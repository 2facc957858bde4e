"""Learns the weights of a sum of kernels, by fitting SVMs on it in turn.

All binary problems share the weights, and the objective is the sum of theirs.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmkit._fit.formulations import Boxed
from svmkit._fit.kernel_weights import Hull
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._fit.svm import Duals, KernelMatrix, solve_svm
from svmkit._gram.blend import BlendGram
from svmkit._gram.tiled import TiledGram
from svmkit._monitor import Status
from svmkit._plan.dual import Settings
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Collection, Floats, Indices
from svmkit.kernels import Kernel, Scaled, Sum

# The KKT gap below which an SVM's duality gap is taken to be rounding.
_LEAST_SVM_TOL = 1e-12
# The factor by which the stiffness falls after a step has lowered the objective, and else rises.
_STIFFNESS_FACTOR = 2
# As a share of `tol`: a stiffness so low that the hull's bound is nearly its best.
_BOUND_STIFFNESS = 0.1


def weighted_sum(kernels: Sequence[Kernel], weights: Floats) -> Kernel:
    """Return the terms that have weight, in a tree that stays shallow for any number."""
    pairs = zip(kernels, weights.tolist(), strict=True)
    terms: list[Kernel] = [Scaled(kernel, weight) for kernel, weight in pairs if weight]
    while len(terms) > 1:
        terms = [*terms[2:], Sum(*terms[:2])]
    return terms[0]


class Learned(NamedTuple):
    weights: Floats
    matrix: KernelMatrix
    duals: Duals
    gap: float  # a bound on how far the objective is above its minimum
    n_fits: int


class _Trial(NamedTuple):
    weights: Floats
    duals: Duals
    objective: float  # the dual's, which is a little below the SVM's minimum


@dataclass
class MultipleKernels:
    """`parts` are the matrices of the resolved `kernels` on X."""

    kernels: Sequence[Kernel]
    parts: Sequence[TiledGram]
    X: Collection
    formulation: Boxed
    problems: Problems
    settings: Settings
    progress: Progress

    def learn(self, norm: float, max_fits: int, weights: Floats, coef: Floats | None) -> Learned:
        """Start from these weights, of that norm 1, and coefficients as `solve_svm` takes them."""
        tol = svm_tol = self.settings.tol
        problems = self.problems.uncalibrated()
        hull = Hull(len(self.parts), norm)
        monitor = self.progress.task()
        duals = self._solve(problems, weights, svm_tol, coef)
        best = _Trial(weights, duals, math.inf)
        gap = math.inf
        stiffness = 0.0
        n_fits = 1
        status = Status.TIME_LIMIT
        with suppress(OutOfTime), abandoned_when(self.progress.is_overdue):
            while Status.TIME_LIMIT not in duals.report.status:
                gain, products = self._measured(duals.coef, hull.solutions)
                hull.add(duals.coef, gain, products)
                objective = gain - float(weights @ products[:, -1]) / 2
                is_better = objective < best.objective
                best = _Trial(weights, duals, objective) if is_better else best
                gap = math.inf
                if not gain > 0:  # there is no support vector, under any weights
                    gap, status = 0.0, Status.CONVERGED
                    break
                allowed = tol * best.objective
                stiffness *= _STIFFNESS_FACTOR ** (-1 if is_better else 1)
                stiffness = stiffness or hull.first_stiffness(weights)
                if stiffness:
                    stiffness = max(stiffness, _BOUND_STIFFNESS * tol)
                    hull.weights_near(best.weights, _BOUND_STIFFNESS * tol)
                weights = hull.weights_near(best.weights, stiffness)
                estimate = best.objective - hull.lower_bound
                if estimate <= allowed or n_fits >= max_fits:
                    svm_gap = self._svm_gap(best)
                    gap = max(estimate + svm_gap, 0)
                    is_stalled = svm_tol < _LEAST_SVM_TOL or best.duals.report.status.any()
                    if gap <= allowed or is_stalled or n_fits >= max_fits:
                        status = Status.STALLED if is_stalled else Status.STEP_LIMIT
                        status = Status.CONVERGED if gap <= allowed else status
                        break
                    if svm_gap > allowed / 2:
                        svm_tol *= min(0.3, allowed / svm_gap / 4)
                        weights = best.weights
                        best = best._replace(objective=math.inf)
                if monitor.report(max(estimate, allowed * 1.01) / allowed * tol, tol, n_fits):
                    break
                duals = self._solve(problems, weights, svm_tol, best.duals.coef)
                n_fits += 1
        duals = best.duals
        if self.problems.is_calibrated and status != Status.TIME_LIMIT:
            calibrated = self._solve(self.problems, best.weights, svm_tol, duals.coef)
            duals = duals._replace(sigmoids=calibrated.sigmoids)
            status = status or Status(int(calibrated.report.status.max()))
        elif self.problems.is_calibrated:  # as for any problem that there was no time to calibrate
            duals = duals._replace(sigmoids=np.tile([[-1.0], [0.0]], len(problems)))
        ended = duals.report.status
        ended[:] = np.where(ended, ended, status)
        return Learned(best.weights, self._matrix(best.weights), duals, gap, n_fits)

    def _matrix(self, weights: Floats) -> KernelMatrix:
        used = np.flatnonzero(weights).tolist()
        gram = BlendGram([self.parts[m] for m in used], weights[used].tolist(), is_product=False)
        return KernelMatrix(weighted_sum(self.kernels, weights), self.X, gram)

    def _solve(self, problems: Problems, weights: Floats, tol: float, coef: Floats | None) -> Duals:
        settings = self.settings._replace(tol=tol)
        matrix = self._matrix(weights)
        return solve_svm(matrix, self.formulation, problems, settings, self.progress.quiet(), coef)

    def _binary_problems(self) -> Iterator[tuple[int, Indices, Floats, Indices]]:
        """Yield each one's index, samples, targets, and its entries in the flat coefficients."""
        problems = self.problems
        for index in problems.fitted.tolist():
            samples, y = problems.ascending(index)
            yield index, samples, y, problems.coef_rows(index, y) * len(problems.weights) + samples

    def _measured(self, coef: Floats, earlier: list[Floats]) -> tuple[float, Floats]:
        """Return the gain of these coefficients, and their products as `Hull.add` takes them."""
        gain = 0.0
        products = np.zeros((len(self.parts), len(earlier) + 1))
        for _, samples, y, entries in self._binary_problems():
            betas = np.array([own.take(entries) for own in (*earlier, coef)])
            beta = betas[-1]
            gain += float(y @ beta - self.formulation.epsilon * np.abs(beta).sum())
            used = betas.any(axis=0)
            product = samples[used], samples[beta != 0], beta[beta != 0]
            fitted = [part.product(*product, float32=False) for part in self.parts]
            products += fitted @ betas[:, used].T
        return gain, products

    def _svm_gap(self, trial: _Trial) -> float:
        """Return the primal objective less the dual one, at the trial's weights."""
        gram = self._matrix(trial.weights).gram
        epsilon = self.formulation.epsilon
        gap = 0.0
        for index, samples, y, entries in self._binary_problems():
            beta = trial.duals.coef.take(entries)
            terms = self.formulation.terms(y, self.problems.weights_of(index, samples, y))
            fitted = gram.product(samples, samples[beta != 0], beta[beta != 0], float32=False)
            errors = y - fitted - trial.duals.intercept[index]
            losses = np.maximum(terms.upper * (errors - epsilon), terms.lower * (errors + epsilon))
            gap += float((losses.clip(0) - beta * errors + epsilon * np.abs(beta)).sum())
        return gap
