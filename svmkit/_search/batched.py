"""The models of some folds, as the compiled batch solves their binary problems."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np

from svmkit._fit.driver import Fit, Report
from svmkit._fit.formulations import Boxed
from svmkit._fit.paths import FoldPaths, Step
from svmkit._fit.problems import Problems
from svmkit._fit.svm import Duals, as_fit
from svmkit._plan import search as policy
from svmkit._plan.dual import Settings
from svmkit._search.matrices import Shared
from svmkit._search.refits import FoldFit
from svmkit._search.seeds import Seed
from svmkit._typing import Floats, Indices


class Batched(NamedTuple):
    """The results for one C: a step of each binary problem."""

    batches: Batches
    steps: list[Step]
    summary: Floats  # intercepts, gaps, objectives and steps, of shape (n_folds, 4, n_problems)
    sums: Floats  # the margins less the intercepts, of shape (n_folds, n_problems, n_held_out)
    is_solved: np.ndarray  # by fold
    seconds: float

    def duals(self, row: int) -> Duals:
        problems = self.batches.folds[row]
        coef = np.zeros((problems.n_coef_rows, len(problems.weights)))
        for index, (paths, step) in enumerate(zip(self.batches.paths, self.steps, strict=True)):
            support = np.flatnonzero(step.point.beta[row])
            rows = problems.coef_rows(index, paths.y[row, support])
            coef[rows, paths.samples[support]] = step.point.beta[row, support]
        return Duals(coef, self.summary[row, 0], {}, None, self._report(row))

    def fit(self, row: int, test: Indices) -> FoldFit:
        batches = self.batches
        intercept = self.summary[row, 0]
        margins = None
        if not batches.shared.is_symmetrised:
            margins = self.sums[row][:, batches.test.searchsorted(test)] + intercept[:, None]
        classes = batches.folds[row].classes(None)
        return FoldFit(classes, intercept, self._report(row), margins, partial(self._whole, row))

    def _whole(self, row: int) -> Fit:
        return as_fit(self.batches.shared.matrix, self.batches.folds[row], self.duals(row))

    def _report(self, row: int) -> Report:
        _, gap, objective, steps = self.summary[row]
        status = np.zeros(len(gap), np.intp)
        return Report(gap, objective, steps.astype(np.intp), status, np.full(len(gap), np.nan))


class Batches(NamedTuple):
    shared: Shared
    folds: list[Problems]
    paths: list[FoldPaths]  # one for each binary problem
    test: Indices  # all that any fold holds out, ascending

    @classmethod
    def of(
        cls,
        shared: Shared,
        folds: list[Problems],
        test: Indices,
        formulation: Boxed,
        seed: Seed | None,
        settings: Settings,
    ) -> Batches | None:
        """Return None if any of the problems does not suit the batch."""
        n = len(shared.view)
        first = folds[0]
        n_problems = len(first)
        if not policy.batches_folds(shared.gram.costs, n, n_problems, settings):
            return None
        if any(own.is_calibrated or len(own.fitted) < n_problems for own in folds):
            return None
        paths = []
        for index in range(n_problems):
            is_used = np.zeros(n, bool)
            # A seed has the samples of all folds, and each must be taken out of its gradient.
            for problems in [seed.problems] if seed else folds:
                is_used[problems.ascending(index)[0] if first.is_packed else problems.samples] = (
                    True
                )
            samples = shared.order[is_used[shared.order]]
            if not first.is_packed and policy.takes_all_samples(len(samples), n):
                samples = shared.order
            if len(samples) > policy.LARGEST_BATCHED:
                return None
            matrix = shared.gram, shared.float32
            paths.append(FoldPaths(*matrix, samples, folds, index, formulation, settings))
        return cls(shared, folds, paths, test)

    def solve(
        self, formulations: list[Boxed], seeds: list[Seed | None], tols: list[float]
    ) -> list[Batched]:
        """Return the results for each of these rising values of C."""
        began = time.perf_counter()
        steps = []
        sums = []
        for index, paths in enumerate(self.paths):
            points = [
                seed.point(index, self.shared, paths.samples) if seed else None for seed in seeds
            ]
            steps.append(paths.walk(formulations, points, tols))
            sums.append(self._sums(paths, steps[-1]))
        in_steps = sum(step.seconds for own in steps for step in own)
        overhead = (time.perf_counter() - began - in_steps) / len(formulations)
        results = []
        for own, own_sums in zip(zip(*steps, strict=True), np.stack(sums, axis=2), strict=True):
            summary = np.array([(s.intercept, s.gap, s.objective, s.steps) for s in own]).T.copy()
            is_solved = np.logical_and.reduce([step.is_solved for step in own])
            seconds = overhead + sum(step.seconds for step in own)
            results.append(Batched(self, list(own), summary, own_sums, is_solved, seconds))
        return results

    def _sums(self, paths: FoldPaths, steps: list[Step]) -> Floats:
        """Return K[test] @ beta, of shape (n_steps, n_folds, n_held_out), in at most one pass."""
        place = np.full(len(self.shared.view), -1)
        place[paths.samples] = np.arange(len(paths.samples))
        place = place[self.test]
        sums = np.array([step.point.products.take(place, axis=1) for step in steps])
        if len(others := np.flatnonzero(place < 0)):
            beta = np.concatenate([np.where(s.is_solved[:, None], s.point.beta, 0) for s in steps])
            support = np.flatnonzero(beta.any(axis=0))
            bounds = np.array([0, len(support)])
            product = paths.samples[support], bounds, beta.take(support, axis=1), paths.float32
            missing = paths.gram.products(self.test[others], *product)
            sums[:, :, others] = missing.reshape(len(steps), len(self.folds), -1)
        return sums
