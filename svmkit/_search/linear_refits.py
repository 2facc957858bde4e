"""The fits of a linear SVM: one path of C on each fold, each fit from the last one's weights."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from svmkit._fit.linear import fit_linear
from svmkit._fit.progress import Progress
from svmkit._model.model import LinearWeights
from svmkit._plan.linear import DesignSizes, problems_at_once
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._search.learner import LinearLearner
from svmkit._search.refits import FoldFit, Job, Refits


class LinearRefits(Refits):
    def __init__(self, learner: LinearLearner, progress: Progress, spare_seconds: float) -> None:
        super().__init__(progress, spare_seconds)
        self.learner = learner

    def _waves(self, folds: list[Fold], paths: list[list[Cell]]) -> Iterator[tuple[list[Job], int]]:
        X = folds[0].view.X
        n_samples, n_features = X.shape
        at_once = problems_at_once(DesignSizes(n_samples, n_features, X.size / n_samples, False))
        clock = partial(self.progress.quiet, self.spare_seconds)
        for wave in [[path] for path in paths] if self.is_timed else [paths]:
            jobs: list[Job] = [
                _LinearJob(self.learner, clock, [index], fold, path)
                for path in wave
                for index, fold in enumerate(folds)
            ]
            yield jobs, at_once


@dataclass
class _LinearJob:
    learner: LinearLearner
    clock: Callable[[], Progress]
    indices: list[int]
    fold: Fold
    cells: list[Cell]
    _last: LinearWeights | None = None

    def fits(self, steps: slice) -> Iterator[tuple[list[FoldFit | ValueError], float]]:
        for cell in self.cells[steps]:
            began = time.perf_counter()
            fit: FoldFit | ValueError
            try:
                fit = self._fit(cell)
            except ValueError as error:
                fit = error.with_traceback(None)
            yield [fit], time.perf_counter() - began

    def _fit(self, cell: Cell) -> FoldFit:
        learner = self.learner
        problem = learner.formulation(cell), learner.problems(self.fold, cell)
        fit = fit_linear(self.fold.view.X, *problem, learner.settings(), self.clock(), self._last)
        weights, classes = fit.model
        assert isinstance(weights, LinearWeights)
        self._last = None if cell == self.cells[-1] else weights
        return FoldFit(classes, weights.intercept, fit.report, None, lambda: fit)
