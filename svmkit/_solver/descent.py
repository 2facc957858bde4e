"""Lowers the gap by solving ever smaller parts of the problem.

Every level does the same: pick some variables, improve them with the rest held fixed, and bring
the others' scores up to date with one product over the net change. The part is either all that
are near violation (shrinking, which recurses) or a working set (which SMO solves).
"""

from __future__ import annotations

import math
from contextlib import nullcontext

import numpy as np

from svmkit._gram.cache import RowCache
from svmkit._smo import WorkingSet
from svmkit._solver.active_set import ActiveSet
from svmkit._solver.precision import Ledger, Patience
from svmkit._solver.problem import Monitor, Settings, Status
from svmkit._solver.selection import choose_working_set
from svmkit._solver.variables import Variables
from svmkit._typing import Floats, Indices

import os
T = dict(whole=2048, ws=1024, whole2=768, ws2=512, shrink=0.7, reach=0.0, level=5, inner=10, stall=30)
T.update(eval(os.environ.get("T", "{}")))

_OPERATIONS_PER_CALL = 1e8
_LAST_MINUTE_SIZE = 128


class Descent:
    """The work on one problem, with its count of steps and its reason to stop, if any."""

    def __init__(
        self, ledger: Ledger, cache: RowCache | None, settings: Settings, monitor: Monitor
    ) -> None:
        self.ledger, self.cache, self.settings, self.monitor = ledger, cache, settings, monitor
        self.gram = ledger.gram
        self.kernel = cache or ledger.gram
        self.lazy = self.gram.pairing is not None
        self.steps = 0
        self.stop = Status.STEP_LIMIT if settings.max_steps == 0 else None
        self.final_goal = settings.tol

    def run(self, variables: Variables, goal: float) -> None:
        """Lower the gap of `variables` to `goal`, unless stopped or stalled."""
        if variables.size <= (T["whole"] if self.lazy else T["whole2"]):
            self._solve_working_set(variables, goal)
            return
        patience = Patience(variables, allowance=20)
        previous = np.empty(0, np.intp)
        while not self.stop and (gap := variables.gap()) > goal and not patience.is_exhausted(gap):
            out_of_time = self.monitor.report(gap, self.final_goal, self.steps)
            if out_of_time and self.steps:
                self.stop = Status.TIME_LIMIT
                return
            if self.settings.shrinking:
                active = variables.near_violation(T["reach"] * gap)
                if len(active) < T["shrink"] * variables.size:
                    self._improve(variables, active, max(goal, gap / T["level"]), shrunk=True)
                    continue
            size = _LAST_MINUTE_SIZE if out_of_time else T["ws"] if self.lazy else T["ws2"]
            previous = choose_working_set(variables, size, previous)
            self._improve(variables, previous, max(goal, gap / T["inner"]), shrunk=False)

    def _improve(self, variables: Variables, chosen: Indices, goal: float, shrunk: bool) -> None:
        part = variables.take(chosen)
        before = part.beta.copy()
        try:
            if not shrunk:
                self._solve_working_set(part, goal)
            else:
                recurses = part.size > (T["whole"] if self.lazy else T["whole2"])
                with self.cache.narrowed(part.rows) if self.cache and recurses else nullcontext():
                    self.run(part, goal)
        finally:
            variables.beta[chosen] = part.beta
        variables.score[chosen] = part.score
        others = np.ones(variables.size, bool)
        others[chosen] = False
        rest = np.flatnonzero(others)
        variables.score[rest] -= self.effect(variables.rows[rest], part.rows, part.beta - before)

    def effect(self, targets: Indices, rows: Indices, change: Floats) -> Floats:
        """Return how much the scores of `targets` fall when the variables on `rows` change."""
        moved = np.flatnonzero(change)
        return self.kernel.product(targets, rows[moved], change[moved], self.ledger.single)

    def _solve_working_set(self, part: Variables, goal: float) -> None:
        """Take pair steps while they pay; when they stall, alternate them with Newton steps."""
        gap = part.gap()
        if gap <= goal or self.stop:
            return
        whole = part is self.ledger.variables
        scale = self.ledger.scale if whole else self.gram.noise_scale(part.rows)
        single = self.ledger.single
        block = self._working_set(part, single)
        effort = 2.0 * T["stall"] * part.size * max(part.size, 32)
        patience = Patience(part, allowance=3)
        while True:
            earlier, gap = gap, self._take_turn(block, part, scale, goal, effort)
            if gap > max(goal, earlier / 2) and not self.stop:
                if single:
                    del block
                    single, block = False, self._working_set(part, single=False)
                gap = self._take_turn(ActiveSet(block), part, scale, goal, effort)
                effort *= 2
            if gap <= goal or self.stop or patience.is_exhausted(gap):
                return

    def _working_set(self, part: Variables, single: bool) -> WorkingSet:
        if self.lazy:
            return WorkingSet(part, self.gram.pairing, self.gram.diagonal(part.rows), single)
        block = self.kernel.square(part.rows, single)
        return WorkingSet(part, block, block.diagonal().astype(np.float64), single)

    def _take_turn(
        self,
        method: WorkingSet | ActiveSet,
        part: Variables,
        scale: Floats,
        goal: float,
        effort: float,
    ) -> float:
        """Spend about `effort` operations, in calls short enough to heed Ctrl-C and the clock."""
        max_steps = self.settings.max_steps
        calls = math.ceil(effort / _OPERATIONS_PER_CALL)
        for _ in range(calls):
            before = part.beta.copy()
            limit = max_steps - self.steps if max_steps >= 0 else 1 << 30
            steps, gap = method.take_steps(goal, min(limit, 1 << 30), effort / calls)
            self.steps += steps
            self.ledger.record(part.beta - before, scale)
            self.ledger.check(part, scale)
            out_of_time = self.monitor.report(gap, self.final_goal, self.steps)
            if self.steps == max_steps:
                self.stop = Status.STEP_LIMIT
            elif out_of_time and gap > goal:
                self.stop = Status.TIME_LIMIT
            if gap <= goal or self.stop or not steps:
                break
        return gap
