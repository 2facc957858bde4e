"""A linear problem, and the certificate that a point is near its optimum.

A duality gap that is small beside the objective says little if the objective is mostly a constant:
the loss of a wild target, or all of the loss when the features or C are small. So the gap must also
be small beside the objective without its wild samples, and beside what the weights gain over a
constant output. Where the weights are small, that gain is about their penalty, and under L2 the gap
is at least |w - optimum|^2 / 2, so that `tol` bounds their relative error.
"""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmkit._data.design import Design
from svmkit._linear.losses import Loss
from svmkit._linear.penalty import Penalty
from svmkit._monitor import Monitor, Status
from svmkit._typing import Floats, Indices

#: Seconds past the time limit in which a step may still end, so that a small fit gets a model.
GRACE_SECONDS = 0.25
# Share of the objective that rounding may add to a difference of two of its values.
_SUM_ROUNDING = 1e-12
# Share of the robust objective that a step must promise, to be more than rounding.
_LEAST_DECREASE = 1e-15
# Share of the robust objective under which a gap that no step lowers is solved. It ends the fits
# whose optimum is a constant output, or is closer to one than float64 resolves.
_UNRESOLVED = 1e-9


@dataclass(frozen=True)
class LinearProblem:
    """Minimise penalty(w) + loss(w @ design') - tilt . w."""

    design: Design
    loss: Loss
    penalty: Penalty
    tilt: Floats

    def pull(self, beta: Floats) -> Floats:
        """Return minus the gradient of all but the penalty, for these duals."""
        return self.design.combination(beta) + self.tilt

    def take(self, rows: Indices, factor: float = 1) -> LinearProblem:
        return replace(self, design=self.design.take(rows), loss=self.loss.take(rows, factor))


class Robust(NamedTuple):
    """A certificate's sums, in a form that no constant in the objective dominates."""

    objective: float
    gain: float  # of the weights, over a constant output
    gap: float  # without the free weights' part
    loss_gap: float


class Certificate:
    """The duality gap of weights w with outputs z, and of duals beta with their `pull`."""

    def __init__(
        self, problem: LinearProblem, w: Floats, z: Floats, beta: Floats, pull: Floats
    ) -> None:
        self._problem = problem
        self._w = w
        self._z = z
        self._beta = beta
        penalty = problem.penalty
        values = problem.loss.values(z, beta)
        self.objective = penalty.value(w) + values.loss - float(np.vdot(problem.tilt, w))
        self.loss_gap = values.gap  # the part of the gap that is due to the loss's smoothing
        self._factor, self._penalty_gap = penalty.gap(w, pull)
        self.free_gap = self._factor * penalty.free_gap(w, pull, problem.loss.unit)
        if self._factor != 1:
            values = problem.loss.values(z, self._factor * beta)
        self.gap = max(values.gap + self._penalty_gap + self.free_gap, 0)

    @cached_property
    def robust(self) -> Robust:
        """These take one more pass over the samples, so they wait until the plain gap is small."""
        loss = self._problem.loss
        features = self._problem.design.features
        values = loss.robust_values(self._z, self._beta)
        gap = values.gap
        if self._factor != 1:
            gap = loss.robust_values(self._z, self._factor * self._beta).gap
        penalty = self._problem.penalty.value(self._w[:, : features.width - bool(features.bias)])
        return Robust(
            objective=penalty + values.loss,
            gain=penalty + values.gain,
            gap=gap + self._penalty_gap,
            loss_gap=values.gap,
        )


class Run:
    """The account of one solve: its iterations, its best bound, and whether it is over."""

    def __init__(
        self,
        tol: float,
        max_iter: int,
        monitor: Monitor,
        aim: float = math.inf,
        needs_proof: bool = True,
    ) -> None:
        self.tol = tol
        self.aim = min(aim, tol)  # a gap to try for, as a share of the objective
        self.max_iter = max_iter
        self.monitor = monitor
        self.needs_proof = needs_proof  # if not, an estimate of the gap will do
        self.iterations = 0
        self.objective = math.inf
        self.gap = math.inf
        self.relative_gap = math.inf  # the largest of the shares that `tol` bounds
        self.stop: Status | None = None
        self._bound = -math.inf
        self._is_unresolved = False
        self._noticed_time_limit = math.inf

    @property
    def is_done(self) -> bool:
        return self.relative_gap <= self.tol and self.gap <= self.aim * abs(self.objective)

    @property
    def status(self) -> Status:
        if self.relative_gap <= self.tol or (self.stop == Status.STALLED and self._is_unresolved):
            return Status.CONVERGED
        return self.stop or Status.CONVERGED

    def observe(self, certificate: Certificate) -> None:
        self.objective = certificate.objective
        rounding = _SUM_ROUNDING * abs(self.objective)
        self.gap = min(certificate.gap, max(self.objective - self._bound, 0) + rounding)
        self._bound = max(self._bound, self.objective - certificate.gap - rounding)
        self.relative_gap = _share(self.gap, abs(self.objective))
        self._is_unresolved = False
        if self.relative_gap <= self.tol:
            robust = certificate.robust
            of_objective = _share(
                min(robust.gap + certificate.free_gap, self.gap), robust.objective
            )
            of_gain = _share(min(robust.gap, self.gap), robust.gain) if self.needs_proof else 0
            self.relative_gap = max(self.relative_gap, of_objective, of_gain)
            self._is_unresolved = of_objective <= self.tol and (
                min(robust.gap, self.gap) <= _UNRESOLVED * robust.objective
            )

    def seems_done(self, certificate: Certificate, decrease: float) -> bool:
        """Return whether an estimate will do, and the last step promised little enough."""
        estimate = decrease + certificate.loss_gap
        if self.needs_proof or not estimate <= self.tol * abs(self.objective):
            return False
        return estimate <= self.tol * certificate.robust.objective

    def is_too_smooth(self, certificate: Certificate) -> bool:
        """Return whether the loss's smoothing takes more than half of the gap that is allowed."""
        if 2 * certificate.loss_gap > self.aim * abs(self.objective):
            return True
        robust = certificate.robust
        scale = min(robust.objective, robust.gain) if self.needs_proof else robust.objective
        return 2 * robust.loss_gap > self.tol * scale

    def is_negligible(self, certificate: Certificate, decrease: float) -> bool:
        """Return whether a decrease of the objective is within rounding."""
        if not decrease <= _LEAST_DECREASE * abs(self.objective):
            return False
        return decrease <= _LEAST_DECREASE * certificate.robust.objective

    def must_stop(self) -> bool:
        """Report progress, and return whether a limit has been reached."""
        if self._is_out_of_time() and self.iterations:
            self.stop = Status.TIME_LIMIT
        elif self.iterations >= self.max_iter:
            self.stop = Status.STEP_LIMIT
        return self.stop is not None

    def is_overdue(self) -> bool:
        """Return whether even the step in progress must end."""
        if not self._is_out_of_time():
            return False
        return bool(self.iterations) or (
            time.perf_counter() > self._noticed_time_limit + GRACE_SECONDS
        )

    def _is_out_of_time(self) -> bool:
        if not self.monitor.report(self.relative_gap, self.tol, self.iterations):
            return False
        self._noticed_time_limit = min(self._noticed_time_limit, time.perf_counter())
        return True


def _share(part: float, whole: float) -> float:
    if part <= 0:
        return 0.0
    return part / whole if 0 < whole < math.inf and part < math.inf else math.inf
