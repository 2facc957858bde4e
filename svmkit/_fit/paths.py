"""Poses one binary problem of several folds for the compiled batch, for one C after another."""

import time
from typing import NamedTuple

import numpy as np

from svmkit._dual.batch import Batch
from svmkit._dual.precision import FLOAT32_ROUNDOFF, FLOAT64_ROUNDOFF
from svmkit._dual.problem import objective
from svmkit._fit.formulations import Boxed, Terms, summing_to_zero
from svmkit._fit.problems import Problems
from svmkit._fit.warm import MOSTLY_BOUNDED
from svmkit._gram.base import Gram
from svmkit._plan.dual import POLISH, POLISH_UP_TO, ROUGH_LEEWAY, ROUGH_NOISE, Settings
from svmkit._plan.search import POLISHED_FOLDS
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices, Mask

_CLEAR_OF_TARGETS = 1e4  # the least that a goal may be beside the rounding of the targets
# Samples whose true errors may overrule the estimate of float32's rounding, by at most this factor.
_PROBES = 64
_MOST_NARROWING = 10


class Point(NamedTuple):
    """Coefficients for some C. The arrays have shape (n_folds, n_samples), or one row for all."""

    C: float
    beta: Floats
    products: Floats  # K @ beta
    is_bounded: Mask


class Step(NamedTuple):
    """The folds' results for one C. Its own arrays have shape (n_folds,)."""

    point: Point
    intercept: Floats
    gap: Floats
    objective: Floats
    steps: Floats
    is_solved: Mask
    seconds: float


class FoldPaths:
    """Problem `index` of each fold, on `samples`. One that a fold leaves out has an empty box.

    So the folds read the same kernel rows, and the margins of held-out samples come free.
    """

    def __init__(
        self,
        gram: Gram,
        float32: bool,
        samples: Indices,
        folds: list[Problems],
        index: int,
        formulation: Boxed,
        settings: Settings,
    ) -> None:
        self.gram = gram
        self.float32 = float32
        self.samples = samples
        self.settings = settings
        y, weights = np.zeros((2, len(folds), len(folds[0].weights)))
        self.unit = np.empty(len(folds))
        for row, problems in enumerate(folds):
            own, targets = problems.ascending(index)
            y[row, own] = targets
            weights[row, own] = problems.weights_of(index, own, targets)
            self.unit[row] = min(1, formulation.unit(targets))
        self.y = y.take(samples, axis=1)
        self.weights = weights.take(samples, axis=1)
        is_small = np.count_nonzero(self.weights, axis=1) <= POLISH_UP_TO
        self.polishes = is_small & (len(folds) <= POLISHED_FOLDS)
        self.scale = gram.noise_scale(samples)
        self.last: Point | None = None
        self._keeps_rows = settings.keeps_rows and len(folds[0]) == 1
        self._kept: Batch | None = None

    def walk(
        self, formulations: list[Boxed], seeds: list[Point | None], tols: list[float]
    ) -> list[Step]:
        """Solve for rising C, each from its seed or else from the last, and to its own `tol`."""
        batch = self._kept or self._new_batch(formulations[0].epsilon)
        self._kept = batch if self._keeps_rows else None
        return [self._step(batch, *each) for each in zip(formulations, seeds, tols, strict=True)]

    def _new_batch(self, epsilon: float) -> Batch:
        noise = np.full(len(self.y), self.scale.max() ** 2)
        kernel_rows = self.gram.kernel_rows(self.samples, self.float32)
        recycled = self.gram.workers.recycled
        return Batch(kernel_rows, noise, epsilon, self.settings.shrinking, recycled)

    def _step(self, batch: Batch, formulation: Boxed, seed: Point | None, tol: float) -> Step:
        self.gram.workers.check()
        began = time.perf_counter()
        terms = formulation.terms(self.y, self.weights)
        target = terms.target
        goal = tol * self.unit
        aim = np.where(self.polishes, POLISH * goal, goal)
        known = None
        if near := seed or self.last:
            terms, known = _moved(terms, near, formulation.C)
        leeway = ROUGH_LEEWAY * self.float32
        beta, gradient, (gap, steps, intercept, _) = batch.solve(
            *terms, False, goal, aim, known, leeway
        )
        is_bounded = (beta != 0) & ((beta == terms.lower) | (beta == terms.upper))
        point = Point(formulation.C, beta, target - gradient, is_bounded)
        self.last = point if np.isfinite(gradient).all() else None
        allowed = self.settings.tol * self.unit
        is_solved = gap <= goal
        is_solved &= _CLEAR_OF_TARGETS * FLOAT64_ROUNDOFF * np.abs(target).max(axis=1) < allowed
        if self.float32:
            size = np.linalg.norm(beta * self.scale, axis=1)
            excess = FLOAT32_ROUNDOFF * self.scale.mean() * size / (ROUGH_NOISE * allowed)
            for row in np.flatnonzero(is_solved & (excess > 1)).tolist():
                is_solved[row] = excess[row] < _MOST_NARROWING and self._is_precise(point, row)
        value = objective(target, beta, gradient, formulation.epsilon)
        return Step(point, intercept, gap, value, steps, is_solved, time.perf_counter() - began)

    def _is_precise(self, point: Point, row: int) -> bool:
        """Correct the estimate of the rounding by some true errors, as `Ledger.certify` does."""
        support = np.flatnonzero(point.beta[row])
        probes = support[scattered(len(support), _PROBES)]
        samples = self.samples
        exact = self.gram.product(
            samples[probes], samples[support], point.beta[row, support], False
        )
        error = np.abs(exact - point.products[row, probes]).max()
        return bool(error < self.settings.tol * self.unit[row])


def _moved(terms: Terms, near: Point, C: float) -> tuple[Terms, Floats]:
    """Return the terms with a start near the point, and coefficients that go with their target."""
    n_bounded = np.count_nonzero(near.is_bounded, axis=1, keepdims=True)
    is_scaled = n_bounded > MOSTLY_BOUNDED * np.count_nonzero(near.beta, axis=1, keepdims=True)
    factor = np.where(is_scaled, C / near.C, 1)
    known = np.broadcast_to(factor * near.beta, terms.target.shape).copy()
    bound = np.where(known > 0, terms.upper, terms.lower)
    follows = near.is_bounded & (is_scaled | (near.C == C))
    start = summing_to_zero(np.where(follows, bound, np.clip(known, terms.lower, terms.upper)))
    known = np.where(np.abs(known - start) <= 1e-14 * np.abs(start), start, known)
    return terms._replace(target=terms.target - factor * near.products, start=start), known
