"""The clock, the progress report and the way out of a running fit."""

import math
import threading
import time
from collections.abc import Callable

from svmkit._threads import Workers

_SECONDS_BETWEEN_REPORTS = 0.5
# For the steps in progress to end, and for problems not yet started to get a short round.
_GRACE_SECONDS = 0.25


class Progress:
    """Follows a fit made of tasks, each of which lowers a gap to a goal.

    `listener` is given the share done a few times a second, and returns whether to stop.
    """

    def __init__(
        self,
        workers: Workers,
        name: str,
        max_time: float | None,
        verbose: bool,
        listener: Callable[[float], bool],
    ) -> None:
        self.workers = workers
        self.name = name
        self.verbose = verbose
        self.listener = listener
        self.n_tasks = 1
        self._began = time.perf_counter()
        self._deadline = self._began + (math.inf if max_time is None else max_time)
        self._next_report = self._began + (0 if verbose else _SECONDS_BETWEEN_REPORTS / 5)
        self._done = 0.0
        self._lock = threading.Lock()

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.perf_counter()

    def is_late(self) -> bool:
        return self.seconds_left <= 0

    def is_overdue(self) -> bool:
        """Whether the grace after the deadline has run out too."""
        return self._deadline < math.inf and self.seconds_left < -_GRACE_SECONDS

    def quiet(self, spare_seconds: float = 0, max_time: float | None = None) -> Progress:
        """Return a silent report for a fit within this one, which stops that much sooner."""
        inner = Progress(
            self.workers, self.name, max_time, False, lambda _: self.seconds_left <= spare_seconds
        )
        inner._deadline = min(inner._deadline, self._deadline - spare_seconds)
        return inner

    def task(self) -> TaskProgress:
        return TaskProgress(self)

    def advance(self, share: float, state: str) -> bool:
        """Credit a share of one task, and return whether time is up."""
        self.workers.check()
        now = time.perf_counter()
        with self._lock:
            self._done += share / self.n_tasks
            if now >= self._next_report:
                self._next_report = now + _SECONDS_BETWEEN_REPORTS / (1 if self.verbose else 5)
                self.say(f"{self._done:4.0%}  {state}")
                if self.listener(self._done):
                    self._deadline = now
        return now >= self._deadline

    def say(self, text: str) -> None:
        if self.verbose:
            print(f"[{self.name} {time.perf_counter() - self._began:6.1f} s] {text}", flush=True)


class TaskProgress:
    """One task's view. Its share done is how far the gap has come, on a logarithmic scale."""

    def __init__(self, progress: Progress, worth: float = 1) -> None:
        self._progress = progress
        self._worth = worth
        self._first_gap = self._share = 0.0

    def is_overdue(self) -> bool:
        return self._progress.is_overdue()

    def preliminary(self) -> TaskProgress:
        return TaskProgress(self._progress, worth=0)

    def report(self, gap: float, goal: float, steps: int) -> bool:
        share = self._share
        if gap <= goal:
            share = 1.0
        elif gap < math.inf and goal > 0:
            self._first_gap = max(self._first_gap, gap)
            if self._first_gap > gap:
                share = max(
                    share, math.log(self._first_gap / gap) / math.log(self._first_gap / goal)
                )
        gained = share - self._share
        self._share = share
        state = f"gap {gap:.2e} of {goal:.0e}  {steps:,} steps" if self._progress.verbose else ""
        return self._progress.advance(self._worth * gained, state)
