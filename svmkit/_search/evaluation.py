"""Fits and scores cells on every fold.

The cells that differ only in C form a *path*, walked upwards with each fit starting from the last.
Paths run side by side in waves, each wave as large as its kernel matrices allow.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from svmkit._data.collection import take
from svmkit._fit.driver import Fit
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._fit.svm import KernelMatrix, SolutionPath, fit_svm
from svmkit._gram.base import Gram
from svmkit._model.expansion import KernelExpansion
from svmkit._model.predictor import Predictor
from svmkit._plan.search import KEEPS_ROWS_UP_TO, ROW_CACHES, paths_side_by_side
from svmkit._search.grid import Cell
from svmkit._search.learner import Learner
from svmkit._search.margins import known_margins
from svmkit._search.scoring import Score
from svmkit._search.views import Fold, Matrices, View
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Floats
from svmkit.kernels import Kernel


@dataclass
class _Path:
    fold: int
    cells: list[Cell]
    matrix: KernelMatrix
    problems: Problems | None = None
    solutions: SolutionPath = field(default_factory=dict)


def families(cells: list[Cell]) -> list[list[Cell]]:
    """Return the cells that differ only in C, by rising C."""
    by_rest: dict[Cell, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.C):
        by_rest[cell._replace(C=0)].append(cell)
    # The middle gamma comes first: if time runs out, it is the best guess.
    gammas = list(dict.fromkeys(cell.gamma for cell in cells))
    gammas.insert(0, gammas.pop(len(gammas) // 2))
    return sorted(by_rest.values(), key=lambda family: gammas.index(family[0].gamma))


class Evaluator:
    def __init__(
        self,
        learner: Learner,
        folds: list[Fold],
        new_score: Callable[[], Score],
        progress: Progress,
        spare_seconds: float,
    ) -> None:
        self.learner = learner
        self.folds = folds
        self.new_score = new_score
        self.score = new_score()
        self.progress = progress
        self.errors: list[ValueError] = []
        self.warnings: list[Warning] = []
        self.ran_out_of_time = False
        self._spare = spare_seconds
        self._held_out = [take(fold.view.X, fold.test) for fold in folds]
        self._matrices: Matrices | None = None
        self._share_left = 1.0
        self._is_timed = progress.seconds_left < np.inf
        settings = learner.settings()
        self._budget = settings.cache_bytes
        self._settings = settings._replace(
            cache_bytes=self._budget // ROW_CACHES,
            reports_gap=False,
            keeps_rows=not self._is_timed and len(folds[0].sample_weight) <= KEEPS_ROWS_UP_TO,
        )

    def __call__(self, cells: list[Cell], is_last: bool = True) -> dict[Cell, Floats]:
        """Return, for the cells that there was time for, their scores and times by fold."""
        results = {cell: np.full((3, len(self.folds)), np.nan) for cell in cells}
        share = self._share_left * (1 if is_last else 0.7)
        self._share_left -= share
        self._fill(results, share)
        return {
            cell: by_fold for cell, by_fold in results.items() if not np.isnan(by_fold[2]).any()
        }

    def _fill(self, results: dict[Cell, Floats], share: float) -> None:
        """Fill in the results of these cells, which are this share of the whole search."""
        try:
            with abandoned_when(self.progress.quiet(self._spare).is_overdue):
                for wave in self._waves(list(results)):
                    # Whole paths keep their kernel rows. Against the clock it matters more that
                    # each cell is finished on all folds before the next.
                    steps = range(max(len(path.cells) for path in wave))
                    for part in [steps[i : i + 1] for i in steps] if self._is_timed else [steps]:
                        self._advance(wave, part, results, share)
        except OutOfTime:
            self.ran_out_of_time = True

    def _advance(
        self, paths: list[_Path], steps: range, results: dict[Cell, Floats], share: float
    ) -> None:
        def work(path: _Path) -> None:
            fits = {}
            for cell in path.cells[steps.start : steps.stop]:
                if self.ran_out_of_time and cell != self._first_cell:
                    break
                began = time.perf_counter()
                if fit := self._fitted(path, cell):
                    fits[cell] = fit
                else:
                    results[cell][2, path.fold] = 0
                results[cell][1, path.fold] = time.perf_counter() - began
                self.progress.advance(share / len(results) / len(self.folds), f"{cell.params}")
                self.ran_out_of_time |= self.progress.seconds_left <= self._spare
            began = time.perf_counter()
            functions = [fit.model.function for fit in fits.values()]
            expansions = [own for own in functions if isinstance(own, KernelExpansion)]
            test = self.folds[path.fold].test
            margins = known_margins(expansions, path.matrix.gram, test, self._settings.tol)
            for (cell, fit), known in zip(fits.items(), margins, strict=True):
                results[cell][0, path.fold] = self._score(path, cell, fit, known)
            for cell in fits:
                results[cell][2, path.fold] = (time.perf_counter() - began) / len(fits)
            if steps.stop >= len(path.cells):
                path.solutions.clear()

        costs = [path.matrix.gram.costs for path in paths]
        at_once = paths_side_by_side(costs, len(self.folds[0].sample_weight), self._settings)
        # Large gammas take longest, so they go first unless time is short.
        self.progress.workers.map(
            work, paths[:: 1 if self._is_timed else -1], at_once, hand_over=True
        )

    def _waves(self, cells: list[Cell]) -> Iterator[list[_Path]]:
        if self.ran_out_of_time:
            return
        ordered = families(cells)
        if self._matrices is None:
            views = {fold.view for fold in self.folds}
            has_gammas = len({cell.gamma for cell in cells}) > 1
            self._matrices = Matrices(views, self._budget, has_gammas, self.progress.workers)
            self._first_cell = ordered[0][0]
        wave: list[_Path] = []
        grams: dict[tuple[View, Kernel], Gram] = {}
        used = 0
        for family in ordered:
            self.ran_out_of_time |= self.progress.seconds_left <= self._spare
            if self.ran_out_of_time and family[0] != self._first_cell:
                break
            unresolved = self.learner.kernel(family[0].gamma)
            for index, fold in enumerate(self.folds):
                self.progress.workers.check()
                kernel = fold.view.resolved(unresolved, fold.sample_weight)
                key = fold.view, kernel
                if key not in grams:
                    gram, size = self._matrices.source(fold.view, kernel)
                    if used + size > self._matrices.budget:
                        yield wave
                        wave.clear()
                        grams = {}
                        used = 0
                    grams[key] = self._matrices.held(fold.view, gram) if size else gram
                    used = used + size
                wave.append(_Path(index, family, KernelMatrix(kernel, fold.view.X, grams[key])))
        if wave:
            yield wave

    def _fitted(self, path: _Path, cell: Cell) -> Fit | None:
        try:
            path.problems = path.problems or self.learner.problems(self.folds[path.fold], False)
            fit = self._fit(path, cell, path.problems, path.solutions)
        except ValueError as error:
            self.errors.append(error.with_traceback(None))
            return None
        if warning := self.learner.warning(cell, fit):
            self.warnings.append(warning)
        return fit

    def _fit(self, path: _Path, cell: Cell, problems: Problems, earlier: SolutionPath) -> Fit:
        formulation = self.learner.formulation(cell)
        progress = self.progress.quiet(self._spare)
        return fit_svm(path.matrix, formulation, problems, self._settings, progress, earlier)

    def _score(self, path: _Path, cell: Cell, fit: Fit, known: Predictor | None) -> float:
        fold = self.folds[path.fold]
        held_out = self._held_out[path.fold]
        arguments = held_out, fold.view.y[fold.test], fold.score_params
        try:
            return self.score(self.learner.estimator(cell, fit, held_out, known), *arguments)
        except AttributeError:
            if not self.learner.may_calibrate:
                raise
        # The scorer needs probabilities, which cost too much to calibrate unasked.
        fit = self._fit(path, cell, self.learner.problems(fold, calibrates=True), {})
        return self.score(self.learner.estimator(cell, fit, held_out, None), *arguments)
