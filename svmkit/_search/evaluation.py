"""Scores the models of cells on folds."""

import time
from collections.abc import Callable
from functools import cached_property

from svmkit._fit.progress import Progress
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._search.learner import Learner
from svmkit._search.refits import FoldFit
from svmkit._search.results import Trial
from svmkit._search.scoring import NeedsProbabilities, Scorers


class Evaluator:
    """The failures and warnings of the fits are kept with their trials."""

    def __init__(
        self,
        learner: Learner,
        new_scorers: Callable[[], Scorers],
        progress: Progress,
        spare_seconds: float = 0,
    ) -> None:
        self.learner = learner
        self.new_scorers = new_scorers
        self.progress = progress
        self.refits = learner.refits(progress, spare_seconds)

    @cached_property
    def scorers(self) -> Scorers:
        return self.new_scorers()

    def __call__(
        self, folds: list[Fold], cells: list[Cell], share: float
    ) -> dict[Cell, list[Trial]]:
        """Return the cells that there was time for. They are this `share` of all the work."""
        trials = self.trials(folds, cells, share)
        return {
            cell: [trials[cell, index] for index in range(len(folds))]
            for cell in cells
            if all((cell, index) in trials for index in range(len(folds)))
        }

    def trials(
        self, folds: list[Fold], cells: list[Cell], share: float
    ) -> dict[tuple[Cell, int], Trial]:
        trials = {}
        scorers = self.scorers

        def use(index: int, cell: Cell, fit: FoldFit | ValueError, seconds: float) -> None:
            if isinstance(fit, ValueError):
                trials[cell, index] = Trial({}, seconds, 0, fit)
                return
            began = time.perf_counter()
            fold = folds[index]
            model, X = self.learner.estimator(cell, fit, fold, scorers.only_predict)
            scores = scorers.on_fold(model, X, fold.y[fold.test], fold.score_params)
            warning = self.learner.warning(fit.report)
            trials[cell, index] = Trial(scores, seconds, time.perf_counter() - began, warning)

        try:
            self.refits.run(folds, cells, use, share)
        except NeedsProbabilities as need:
            # They cost six times the fit, so they are calibrated only once a scorer has asked.
            if not self.learner.start_calibrating():
                raise need.error from None
            return self.trials(folds, cells, share)
        return trials
