"""One path of C on some folds that share a kernel matrix.

The compiled batch tries first, and the general solver takes what it leaves. A fit that starts from
a seed, which has seen the held-out labels, goes on to a small share of `tol`.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from svmkit._fit.formulations import Boxed
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._fit.svm import Duals, SolutionPath, as_fit, solve_svm
from svmkit._plan import search as policy
from svmkit._plan.dual import Settings
from svmkit._search.batched import Batched, Batches
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._search.learner import KernelLearner
from svmkit._search.margins import held_out_margins
from svmkit._search.matrices import Shared
from svmkit._search.refits import FoldFit
from svmkit._search.seeds import Seed
from svmkit._typing import Floats


@dataclass
class KernelJob:
    """A *row* is the place of a fold in `folds`. `clock` gives each fit its progress."""

    learner: KernelLearner
    settings: Settings
    clock: Callable[[], Progress]
    shared: Shared
    indices: list[int]
    folds: list[Fold]
    cells: list[Cell]
    seeds: dict[Cell, Seed]
    _solutions: dict[int, SolutionPath] = field(default_factory=dict)

    def fits(self, steps: slice) -> Iterator[tuple[list[FoldFit | ValueError], float]]:
        cells = self.cells[steps]
        for cell, batched in zip(cells, self._in_batches(cells, False), strict=True):
            began = time.perf_counter() - (batched.seconds if batched else 0)
            fits = [self._fit(row, cell, batched) for row in range(len(self.folds))]
            if cell == self.cells[-1]:
                self._solutions.clear()
                del self._problems, self._batches
            yield fits, time.perf_counter() - began

    def as_seeds(self) -> dict[Cell, Seed]:
        """Return the models of this job's one fold, for the cells in which they are safe starts."""
        seeds: dict[Cell, Seed] = {}
        (problems,) = self._problems
        if isinstance(problems, ValueError):
            return {}
        tol = self._tol(is_seeded=True)
        in_batches = self._in_batches(self.cells, True)
        for cell, batched in zip(self.cells, in_batches, strict=True):
            try:
                is_solved = batched and batched.is_solved[0]
                duals = batched.duals(0) if batched and is_solved else self._solve(0, cell, tol)
                fit = self._with_margins(0, problems, duals)
            except ValueError:
                continue
            if fit.margins is None or duals.report.status.any() or duals.weights:
                continue
            spread = np.ptp(fit.margins[problems.fitted], axis=1).min(initial=np.inf)
            if spread >= policy.LEAST_SEED_SPREAD * self.settings.tol:
                formulation = self.learner.formulation(cell)
                seeds[cell] = Seed(self.shared, problems, formulation, duals, fit)
        return seeds

    def _tol(self, is_seeded: bool) -> float:
        return self.settings.tol * (policy.SEEDED_TOL if is_seeded else 1)

    @cached_property
    def _problems(self) -> list[Problems | ValueError]:
        def posed(fold: Fold) -> Problems | ValueError:
            try:
                return self.learner.problems(fold, self.cells[0])
            except ValueError as error:
                return error.with_traceback(None)

        return list(map(posed, self.folds))

    @cached_property
    def _batches(self) -> Batches | None:
        posed = [own for own in self._problems if isinstance(own, Problems)]
        formulation = self.learner.formulation(self.cells[0])
        if len(posed) < len(self.folds) or not isinstance(formulation, Boxed):
            return None
        # A batch does not watch the clock, and only that of one problem is sure to be brief.
        if self.learner.max_time is not None and len(posed[0]) > 1:
            return None
        test = np.unique(np.concatenate([fold.test for fold in self.folds]))
        seed = next(iter(self.seeds.values()), None)
        return Batches.of(self.shared, posed, test, formulation, seed, self.settings)

    def _in_batches(self, cells: list[Cell], are_seeds: bool) -> Iterator[Batched | None]:
        batches = self._batches
        size = policy.cells_at_a_time(len(batches.paths)) if batches else len(cells)
        for first in range(0, len(cells), size):
            part = cells[first : first + size]
            formulations = map(self.learner.formulation, part)
            # An infinite C is the last of its path.
            boxed = [own for own in formulations if isinstance(own, Boxed) and math.isfinite(own.C)]
            seeds = [self.seeds.get(cell) for cell in part[: len(boxed)]]
            tols = [self._tol(are_seeds or seed is not None) for seed in seeds]
            results = batches.solve(boxed, seeds, tols) if batches and boxed else []
            yield from results
            yield from [None] * (len(part) - len(results))

    def _fit(self, row: int, cell: Cell, batched: Batched | None) -> FoldFit | ValueError:
        problems = self._problems[row]
        fold = self.folds[row]
        if isinstance(problems, ValueError):
            return problems
        if batched and batched.is_solved[row]:
            return batched.fit(row, fold.test)
        seed = self.seeds.get(cell)
        if seed and (fit := seed.unchanged(self.shared, fold, problems)):
            return fit
        start = seed.duals.coef if seed else None
        if batched and np.isfinite(batched.summary[row]).all():
            start = batched.duals(row).coef
        try:
            duals = self._solve(row, cell, self._tol(seed is not None), start)
            if seed and duals.report.status.any():  # the smaller `tol` may be at fault
                duals = self._solve(row, cell, self.settings.tol)
            return self._with_margins(row, problems, duals)
        except ValueError as error:
            return error.with_traceback(None)

    def _solve(self, row: int, cell: Cell, tol: float, start: Floats | None = None) -> Duals:
        """Without a `start`, the general solver goes on from its own last solutions."""
        problems = self._problems[row]
        assert isinstance(problems, Problems)
        formulation = self.learner.formulation(cell)
        settings = self.settings._replace(tol=tol)
        earlier: Floats | SolutionPath | None = start
        if start is None and len(self.cells) > 1:
            earlier = self._solutions.setdefault(row, {})
        return solve_svm(self.shared.matrix, formulation, problems, settings, self.clock(), earlier)

    def _with_margins(self, row: int, problems: Problems, duals: Duals) -> FoldFit:
        shared = self.shared
        margins = held_out_margins(shared, problems, duals, self.folds[row].test, self.settings.tol)
        whole = partial(as_fit, shared.matrix, problems, duals)
        return FoldFit(
            problems.classes(duals.sigmoids), duals.intercept, duals.report, margins, whole
        )
