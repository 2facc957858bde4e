"""A search under joblib's Dask backend: each task walks a whole path of C on a worker."""

from __future__ import annotations

import math
import time
from typing import Any

import joblib
import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from svmkit._fit.progress import Progress
from svmkit._search.evaluation import Evaluator, families
from svmkit._search.grid import Cell
from svmkit._threads import Workers
from svmkit._typing import Floats


def is_on_cluster() -> bool:
    """Whether the user chose the Dask backend, and this search is not itself one of its tasks."""
    backend = joblib.parallel.get_active_backend()[0]
    return type(backend).__name__ == "DaskDistributedBackend" and not backend.nesting_level


def _walk(cells: list[Cell], deadline: float, is_first: bool, *setting: Any) -> tuple[Any, ...]:
    seconds = deadline - time.time()
    if seconds <= 0 and not is_first:
        return {}, [], [], True
    with Workers(None) as workers:
        progress = Progress(workers, "", max(seconds, 1e-3), False, lambda _: False)
        own = Evaluator(*setting, progress, 0)  # type: ignore[call-arg]
        return own(cells), own.errors, own.warnings, own.ran_out_of_time


class SpreadEvaluator(Evaluator):
    def _fill(self, results: dict[Cell, Floats], share: float) -> None:
        if self.ran_out_of_time or not results:
            return
        paths = families(list(results))
        # Folds in one task share a kernel matrix, so they are parted only to fill the cluster.
        parts = min(len(self.folds), math.ceil(2 * joblib.effective_n_jobs(-1) / len(paths)))
        groups = np.array_split(np.arange(len(self.folds)), parts)
        tasks = [(path, group) for path in paths for group in groups]
        deadline = time.time() + self.progress.seconds_left - self._spare
        calls = (
            delayed(_walk)(
                path,
                deadline,
                path is paths[0],
                self.learner,
                [self.folds[fold] for fold in group],
                self.new_score,
            )
            for path, group in tasks
        )
        answers = Parallel(-1, batch_size=1, pre_dispatch="all")(calls)
        for (path, group), (found, errors, warnings, is_late) in zip(tasks, answers, strict=True):
            for cell, by_fold in found.items():
                results[cell][:, group] = by_fold
            self.errors += errors
            self.warnings += warnings
            self.ran_out_of_time |= is_late
            self.progress.advance(share / len(tasks), f"{path[-1].params}")
        self.ran_out_of_time |= self.progress.seconds_left <= self._spare
