"""Many fits of one kind of model: every cell on every fold.

The cells that differ only in C form a *path*, walked upwards with each fit starting from the last.
A *job* walks one path on some folds, and the jobs of a *wave* run side by side.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from svmkit._fit.driver import Fit, Report
from svmkit._fit.progress import Progress
from svmkit._model.model import Classes
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._threads import OutOfTime, abandoned_when, popped
from svmkit._typing import Floats


class FoldFit(NamedTuple):
    """One cell's model on one fold. Most uses need only its held-out margins."""

    classes: Classes | None
    intercept: Floats
    report: Report
    margins: Floats | None  # of shape (n_models, n_held_out), if they are known
    whole: Callable[[], Fit]


#: Of a fold's index, a cell, its model or why there is none, and the seconds that this took.
type Use = Callable[[int, Cell, FoldFit | ValueError, float], None]


class Job(Protocol):
    indices: list[int]  # of its folds
    cells: list[Cell]

    def fits(self, steps: slice) -> Iterator[tuple[list[FoldFit | ValueError], float]]:
        """Yield the folds' models and their seconds, for the next cells of the path."""


def paths(cells: list[Cell]) -> list[list[Cell]]:
    """Return the cells that differ only in C, by rising C."""
    by_rest: dict[Cell, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.C or 0):
        by_rest[cell._replace(C=0)].append(cell)
    # The middle gamma comes first: if time runs out, it is the best guess.
    gammas = list(dict.fromkeys(cell.gamma for cell in cells))
    gammas.insert(0, gammas.pop(len(gammas) // 2))
    return sorted(by_rest.values(), key=lambda path: gammas.index(path[0].gamma))


class Refits(ABC):
    """Stops `spare_seconds` before the time is up, but tries the first cell anyway."""

    def __init__(self, progress: Progress, spare_seconds: float) -> None:
        self.progress = progress
        self.spare_seconds = spare_seconds
        self.is_timed = progress.seconds_left < np.inf
        self.ran_out_of_time = False
        self._first_cell: Cell | None = None

    @abstractmethod
    def _waves(self, folds: list[Fold], paths: list[list[Cell]]) -> Iterator[tuple[list[Job], int]]:
        """Yield jobs and how many may run at once. They are done before the next are asked for."""

    def run(self, folds: list[Fold], cells: list[Cell], use: Use, share: float) -> None:
        """Give each model to `use`, on any thread. This is such a `share` of all the work."""
        if self.ran_out_of_time:
            return
        ordered = paths(cells)
        self._first_cell = self._first_cell or ordered[0][0]
        walk = partial(self._walk, use, share / len(cells) / len(folds))
        order = 1 if self.is_timed else -1
        try:
            with abandoned_when(self.progress.quiet(self.spare_seconds).is_overdue):
                for jobs, at_once in self._waves(folds, ordered):
                    # Against the clock, each cell is finished on all folds before the next.
                    # Otherwise large gammas go first, because they take longest.
                    length = max(len(job.cells) for job in jobs)
                    stride = 1 if self.is_timed else length
                    for first in range(0, length, stride):
                        steps = slice(first, first + stride)
                        self._in_turns(deque(walk(steps, job) for job in jobs[::order]), at_once)
                    if self._is_late():
                        break
        except OutOfTime:
            self.ran_out_of_time = True

    def _is_late(self) -> bool:
        self.ran_out_of_time |= self.progress.seconds_left <= self.spare_seconds
        return self.ran_out_of_time

    def _in_turns(self, walks: deque[Iterator[Cell]], at_once: int) -> None:
        """The last few jobs take turns, cell by cell, so that no thread waits for a whole path."""
        workers = self.progress.workers
        n_threads = min(workers.size, at_once, len(walks))
        most_waiting = min(2 * n_threads - 1, at_once - n_threads) * (n_threads > 1)

        def work(_: int) -> None:
            for walk in popped(walks):
                workers.check()
                for _cell in walk:
                    if 0 < len(walks) <= most_waiting:
                        walks.append(walk)
                        break

        workers.map(work, range(n_threads), hand_over=True)

    def _walk(self, use: Use, share: float, steps: slice, job: Job) -> Iterator[Cell]:
        fits = job.fits(steps)
        for cell in job.cells[steps]:
            if self._is_late() and cell != self._first_cell:
                break
            models, seconds = next(fits)
            for fold, model in zip(job.indices, models, strict=True):
                use(fold, cell, model, seconds / len(models))
            self.progress.advance(share * len(models), f"{cell.params or ''}")
            yield cell
