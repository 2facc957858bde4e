"""Lowers the gap by solving ever smaller parts of the problem.

Every level does the same: pick some variables, improve them with the rest held fixed, and bring
the others' scores up to date with one product over the net change. The part is either all that
are near violation (shrinking, which recurses) or a working set (which SMO solves).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from svmkit._dual.precision import Ledger, Patience
from svmkit._dual.problem import Settings
from svmkit._dual.selection import choose_working_set
from svmkit._gram.base import Gram
from svmkit._gram.cache import RowCache
from svmkit._gram.kernel_rows import KernelRows
from svmkit._monitor import Monitor, Status
from svmkit._qp.active_set import ActiveSet
from svmkit._qp.variables import Variables
from svmkit._smo import WorkingSet
from svmkit._typing import Floats, Indices

# Shrinking, in order of preference: how many gaps from violation a variable stays in play, the
# share of the variables that may stay, and how far the gap falls before the others are updated.
_SHRINKING = ((1, 0.5, 1000), (0, 0.8, 10))
_WORKING_SET_FALL = 10
# Where the product over the others is the main cost, larger sets move each variable less often.
_LARGEST_SET = 4096
_OTHERS_PER_MEMBER = 30
_REMOTE_OTHERS_PER_MEMBER = 6
_SHRINKS_FROM = 300
_WIDE = 2000
_STEPS_TO_STALL = 40  # per variable of a working set, without halving its gap
_STALLS_IN_SINGLE = 3
_OPERATIONS_PER_CALL = 1e8
_LAST_MINUTE_SIZE = 128  # gives a problem that starts after the deadline some model


def working_sizes(gram: Gram) -> tuple[int, int]:
    """Return the largest problem that is one working set, and the size of a chosen one.

    A block that is computed in full is mostly not read, so it is kept smaller.
    """
    if gram.is_held:
        return 3200, 1536
    return (2048, 1536) if gram.is_lazy else (768, 512)


def _round_of_steps(part: Variables) -> float:
    """Return the operations in as many steps as there are variables."""
    return 2.0 * part.size * max(part.size, 32)


def complement(chosen: Indices, size: int) -> Indices:
    others = np.ones(size, bool)
    others[chosen] = False
    return np.flatnonzero(others)


class TooSlow(Exception):
    """The steps have cost more than the caller allowed."""


class Descent:
    """The work on one problem, with its count of steps and its reason to stop, if any."""

    def __init__(
        self, ledger: Ledger, cache: RowCache | None, settings: Settings, monitor: Monitor
    ) -> None:
        self.ledger = ledger
        self.cache = cache
        self.settings = settings
        self.monitor = monitor
        self.gram = ledger.gram
        self.kernel = cache or ledger.gram
        self.largest_whole, self.working_size = working_sizes(self.gram)
        self.steps = 0
        self.stop: Status | None = None
        #: Whether it was cut short with true scores on a subsample, and NaN elsewhere.
        self.has_some_scores = False
        self.final_goal = settings.tol
        unit = ledger.problem.unit
        self._leeway = (
            0 if settings.reports_gap or callable(unit) else settings.tol * min(1, unit) / 20
        )
        self.allowance = math.inf  # operations left before `TooSlow`
        self.count(0)
        #: Of a problem that is one working set, by precision: it may be run again.
        self.lines: dict[bool, KernelRows] = {}

    def count(self, steps: int) -> None:
        self.steps += steps
        if 0 <= self.settings.max_steps <= self.steps:
            self.stop = Status.STEP_LIMIT

    def resume_after_stall(self) -> None:
        """Allow another attempt, for use once the scores have been refreshed."""
        if self.stop == Status.STALLED:
            self.stop = None

    def run(self, variables: Variables, goal: float) -> None:
        """Lower the gap of `variables` to `goal`, unless stopped or stalled."""
        if variables.size <= self.largest_whole:
            self._solve_working_set(variables, goal)
            return
        patience = Patience(variables, allowance=20)
        previous = np.empty(0, np.intp)
        while self._goes_on(gap := variables.gap(), goal, patience):
            out_of_time = self.monitor.report(gap, self.final_goal, self.steps)
            if out_of_time and self.steps:
                self.stop = Status.TIME_LIMIT
            elif not self._shrink(variables, gap, goal):
                size = _LAST_MINUTE_SIZE if out_of_time else self._set_size(variables.size)
                previous = choose_working_set(variables, size, previous)
                aim = max(goal, gap / _WORKING_SET_FALL)
                self._improve(variables, previous, aim, self._solve_working_set)

    def _set_size(self, n_variables: int) -> int:
        others = _REMOTE_OTHERS_PER_MEMBER if self.gram.is_remote else _OTHERS_PER_MEMBER
        wanted = n_variables // others if self.gram.is_lazy else 0
        return min(max(self.working_size, wanted), _LARGEST_SET)

    def _goes_on(self, gap: float, goal: float, patience: Patience) -> bool:
        """A stall stops every level: if each only returned, their patience would multiply."""
        if gap > goal and not self.stop and patience.is_exhausted(gap):
            self.stop = Status.STALLED
        return gap > goal and not self.stop

    def _shrink(self, variables: Variables, gap: float, goal: float) -> bool:
        """Work on those near violation, if that is few enough. Return whether it was.

        Bringing the others up to date is the main cost. If they are a whole gap away from
        violating, they will probably stay away, and the part is solved to the end.
        """
        if not self.settings.shrinking:
            return False
        for reach, share, fall in _SHRINKING:
            active = variables.near_violation(reach * gap)
            if len(active) < share * variables.size:
                self._improve(variables, active, max(goal, gap / fall), self.run_part)
                return True
        return False

    def run_part(self, part: Variables, goal: float) -> None:
        """`run`, with the cache told that only these variables are in play."""
        cache = self.cache if part.size > self.largest_whole else None
        with cache.narrowed(part.samples) if cache else nullcontext():
            self.run(part, goal)

    def _improve(
        self,
        variables: Variables,
        chosen: Indices,
        goal: float,
        solve: Callable[[Variables, float], None],
    ) -> None:
        part = variables.take(chosen)
        before = part.beta.copy()
        try:
            solve(part, goal)
        finally:
            variables.beta[chosen] = part.beta
        variables.gradient[chosen] = part.gradient
        rest = complement(chosen, variables.size)
        variables.gradient[rest] -= self.effect(
            variables.samples[rest], part.samples, part.beta - before
        )

    def effect(self, targets: Indices, rows: Indices, change: Floats) -> Floats:
        """Return how much the scores of `targets` fall when the variables on `rows` change."""
        moved = np.flatnonzero(change)
        return self.kernel.product(targets, rows[moved], change[moved], self.ledger.float32)

    def _solve_working_set(self, part: Variables, goal: float) -> None:
        """Take pair steps while they pay; when they stall, alternate them with Newton steps."""
        gap = part.gap()
        if gap <= goal or self.stop:
            return
        whole = part is self.ledger.variables
        scale = self.ledger.scale if whole else self.gram.noise_scale(part.samples)
        float32 = self.ledger.float32
        lines = (whole and self.lines.get(float32)) or self.kernel.kernel_rows(
            part.samples, float32
        )
        if whole:
            self.lines = {float32: lines}
        rounds = min(_STEPS_TO_STALL, 4 + part.size // 25)  # Newton steps are cheap on a small set
        effort = rounds * _round_of_steps(part)
        stalls = 0
        patience = Patience(part, allowance=3)
        while self._goes_on(gap, goal, patience):
            earlier = gap
            gap = self._take_pair_steps(part, lines, scale, goal, effort)
            if gap > max(goal, earlier / 2) and not self.stop:
                precise = self.kernel.kernel_rows(part.samples, float32=False) if float32 else lines
                gap = self._take_turn(ActiveSet(part, precise), part, scale, goal, effort)
                effort = 2 * effort
                stalls = stalls + 1
                if stalls == _STALLS_IN_SINGLE:
                    float32 = False
                    lines = precise
                del precise

    def _take_pair_steps(
        self, part: Variables, lines: KernelRows, scale: Floats, goal: float, effort: float
    ) -> float:
        """Steps cost in proportion to the set, so between turns it is shrunk if it can be."""
        turn = _round_of_steps(part) if part.size > _SHRINKS_FROM else effort
        if part.size > _WIDE and self.ledger.problem.is_warm:
            turn /= 4 if part.gap() > 100 * goal else 100  # it may well be ready to shrink
        steps = WorkingSet(part, lines, self._leeway)
        patience = Patience(part, allowance=20)
        while True:
            gap = self._take_turn(steps, part, scale, goal, turn)
            effort -= turn
            if gap <= goal or self.stop or effort <= 0:
                return gap
            while self._goes_on(gap, goal, patience) and self._shrink(part, gap, goal):
                gap = part.gap()
            if gap <= goal or self.stop:
                return gap
            turn = min(1.5 * turn, effort)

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
            self.count(steps)
            self.ledger.record(part.beta - before, scale)
            self.ledger.check(part, scale)
            self.allowance -= (
                min(effort / calls, 2.0 * steps * part.size) if gap <= goal else effort / calls
            )
            if self.allowance < 0 and not self.stop:
                raise TooSlow
            out_of_time = self.monitor.report(gap, self.final_goal, self.steps)
            if out_of_time and gap > goal:
                self.stop = self.stop or Status.TIME_LIMIT
            if gap <= goal or self.stop or not steps:
                break
        return gap
