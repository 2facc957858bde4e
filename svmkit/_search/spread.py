"""A search under joblib's Dask backend: each task walks a whole path of C on a worker."""

import copy
import math
import time
from collections.abc import Callable

import joblib
import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from svmkit._fit.progress import Progress
from svmkit._search.evaluation import Evaluator
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._search.learner import Learner
from svmkit._search.refits import paths
from svmkit._search.results import Trial
from svmkit._search.scoring import Scorers
from svmkit._threads import Workers


def is_on_cluster() -> bool:
    """Whether the user chose the Dask backend, and this search is not itself one of its tasks."""
    backend = joblib.parallel.get_active_backend()[0]
    return type(backend).__name__ == "DaskDistributedBackend" and not backend.nesting_level


def _walk(
    learner: Learner,
    new_scorers: Callable[[], Scorers],
    folds: list[Fold],
    cells: list[Cell],
    deadline: float,
    is_first: bool,
) -> tuple[dict[tuple[Cell, int], Trial], bool, bool]:
    """Return the trials, whether time ran out, and whether the scorers needed probabilities."""
    seconds = deadline - time.time()
    if seconds <= 0 and not is_first:
        return {}, True, False
    with Workers(None) as workers:
        progress = Progress(workers, "", max(seconds, 1e-3), False, lambda _: False)
        learner = copy.copy(learner)  # the tasks on one worker may have been given the same
        own = Evaluator(learner, new_scorers, progress)
        return own.trials(folds, cells, 1), own.refits.ran_out_of_time, learner.calibrates


class SpreadEvaluator(Evaluator):
    def trials(
        self, folds: list[Fold], cells: list[Cell], share: float
    ) -> dict[tuple[Cell, int], Trial]:
        refits = self.refits
        if refits.ran_out_of_time:
            return {}
        ordered = paths(cells)
        # Folds in one task share a kernel matrix, so they are parted only to fill the cluster.
        parts = min(len(folds), math.ceil(2 * joblib.effective_n_jobs(-1) / len(ordered)))
        groups = [group.tolist() for group in np.array_split(np.arange(len(folds)), parts)]
        tasks = [(path, group) for path in ordered for group in groups]
        deadline = time.time() + self.progress.seconds_left - refits.spare_seconds
        walk = delayed(_walk)
        model = self.learner, self.new_scorers
        calls = (
            walk(*model, [folds[index] for index in group], path, deadline, path is ordered[0])
            for path, group in tasks
        )
        answers = Parallel(-1, batch_size=1, pre_dispatch="all")(calls)
        trials: dict[tuple[Cell, int], Trial] = {}
        for (path, group), (found, is_late, calibrates) in zip(tasks, answers, strict=True):
            trials |= {(cell, group[index]): trial for (cell, index), trial in found.items()}
            refits.ran_out_of_time |= is_late
            if calibrates:
                self.learner.start_calibrating()
            self.progress.advance(share / len(tasks), f"{path[-1].params}")
        refits.ran_out_of_time |= self.progress.seconds_left <= refits.spare_seconds
        return trials
