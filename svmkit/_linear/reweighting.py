"""The Relevance Features Machine, whose penalty is not convex.

Each round minimises the loss plus a quadratic that lies above the penalty and touches it at the
last weights, so the objective only falls. Weights that are optimal for their own quadratic are
stationary, and that convex problem's duality gap measures how nearly they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from svmkit._linear import newton
from svmkit._linear.newton import Point
from svmkit._linear.penalties import WeightedL2
from svmkit._linear.problem import Certificate, LinearProblem, Run
from svmkit._linear.solver import LinearSolution, plan_for
from svmkit._monitor import Monitor, Status
from svmkit._plan import linear as policy
from svmkit._threads import abandoned_when
from svmkit._typing import Floats


class RelevanceFeatures(NamedTuple):
    """sum(log(w^2 + 1 / selectivity)) / 2."""

    selectivity: float

    def value(self, w: Floats) -> float:
        return float(np.log(w * w + 1 / self.selectivity).sum()) / 2

    def majorant(self, w: Floats) -> WeightedL2:
        """Return the quadratic that, plus a constant, touches the penalty at w from above."""
        return WeightedL2(w * w + 1 / self.selectivity)


def reweight(
    problem: LinearProblem,
    penalty: RelevanceFeatures,
    start: LinearSolution,
    tol: float,
    max_iter: int,
    monitor: Monitor,
) -> LinearSolution:
    """Go from `start`, which solves `problem`, to a stationary point under `penalty`."""
    loss = problem.loss
    smoothing = loss.unit / policy.WARM_SMOOTHINGS_PER_UNIT * loss.has_kinks
    point = Point(start.w, start.beta, smoothing)
    run = Run(tol, max_iter, monitor)
    with abandoned_when(None):
        while True:
            w, beta, _ = point
            problem = replace(problem, penalty=penalty.majorant(problem.penalised(w)))
            z = problem.design.times(w)
            run.observe_afresh(Certificate(problem, w, z, beta, problem.correlation(beta)))
            if run.is_done or run.stop or run.must_stop():
                break
            plan = plan_for(problem, is_warm=False)
            inner_tol = max(tol, min(run.relative_gap, 1)) * policy.REWEIGHTED_GAP
            aim = policy.POLISHED_GAP if plan.polishes else inner_tol
            inner = Run(inner_tol, max_iter, monitor.preliminary(), aim)
            point = newton.minimise(problem, point, inner, plan.routes[-1])
            run.iterations += 1
            if inner.status == Status.TIME_LIMIT or np.array_equal(point.w, w):
                run.stop = inner.stop or Status.STALLED
    objective = penalty.value(problem.penalised(w)) + loss.values(z, beta).loss
    return LinearSolution(w, beta, objective, run.gap, run.iterations, run.status, start.routes)
