"""A linear problem, and the certificate that a point is near its optimum."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from svmkit._gram.design import Design
from svmkit._linear.losses import Loss
from svmkit._linear.penalty import Penalty
from svmkit._monitor import Monitor, Status
from svmkit._typing import Floats, Indices


class Certificate(NamedTuple):
    objective: float
    bound: float  # the dual objective: no point has a lower objective
    loss_gap: float  # the part of their difference that is due to the loss's smoothing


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

    def certificate(self, w: Floats, z: Floats, beta: Floats, pull: Floats) -> Certificate:
        loss, linear, quadratic = self.loss.values(z, beta)
        objective = self.penalty.value(w) + loss - float(np.vdot(self.tilt, w))
        scale, conjugate = self.penalty.conjugate(pull, w, self.loss.unit)
        bound = scale * (linear - scale * quadratic) - conjugate
        return Certificate(objective, bound, loss - linear + quadratic + float(np.vdot(beta, z)))

    def take(self, rows: Indices, factor: float = 1) -> LinearProblem:
        return replace(self, design=self.design.take(rows), loss=self.loss.take(rows, factor))


class Run:
    """The account of one solve: its iterations, its best bound, and whether it is over."""

    def __init__(
        self, tol: float, max_iter: int, monitor: Monitor, needs_proof: bool = True
    ) -> None:
        self.tol, self.max_iter, self.monitor = tol, max_iter, monitor
        self.needs_proof = needs_proof  # if not, an estimate of the gap will do
        self.iterations = 0
        self.objective, self.bound = math.inf, -math.inf
        self.stop: Status | None = None

    @property
    def gap(self) -> float:
        return max(self.objective - self.bound, 0)

    @property
    def goal(self) -> float:
        return self.tol * abs(self.objective)

    @property
    def is_done(self) -> bool:
        return self.gap <= self.goal < math.inf

    def observe(self, certificate: Certificate) -> None:
        self.objective, self.bound = certificate.objective, max(self.bound, certificate.bound)

    def must_stop(self) -> bool:
        """Report progress, and return whether a limit has been reached."""
        share = self.gap / abs(self.objective) if 0 < abs(self.objective) < math.inf else math.inf
        if self.monitor.report(share, self.tol, self.iterations) and self.iterations:
            self.stop = Status.TIME_LIMIT
        elif self.iterations >= self.max_iter:
            self.stop = Status.STEP_LIMIT
        return self.stop is not None
