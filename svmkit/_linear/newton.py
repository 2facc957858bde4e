"""Newton's method on a smoothed loss, inside the method of multipliers.

Newton's method does not care about the features' units, and the rounding of the kinks is measured
in units of z, so the number of iterations hardly depends on either the units or C.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._linear.losses import Loss, Smooth
from svmkit._linear.problem import Certificate, LinearProblem, Run
from svmkit._linear.steps import Stepper, Tally
from svmkit._monitor import Status
from svmkit._typing import Floats

_FIRST_STIFFNESS = 1000  # of an average row, beside the penalty's
_LEAST_WIDTH = 1e-11  # in the loss's units
# The smoothing is narrowed once a step promises less than this share of what smoothing costs.
_STAGE_END = 0.1
_SHORT_STEP = 0.7
_IDLE_ITERATIONS = 6


class Point(NamedTuple):
    w: Floats
    beta: Floats
    width: float


def first_width(problem: LinearProblem) -> float:
    """Return a smoothing that leaves the loss not much stiffer than the penalty."""
    loss = problem.loss
    width = float(loss.cost @ problem.design.squared_norms()) / len(loss.cost) / _FIRST_STIFFNESS
    if loss.has_kinks:
        return max(width, loss.unit)
    return width if width > 1 else 0


def _narrowed(loss: Loss, width: float, iterations: int) -> float:
    """The easier the last stage was, the bolder the next."""
    width /= 10 if iterations <= 1 else 4 if iterations <= 5 else 2
    if loss.has_kinks:
        return max(width, _LEAST_WIDTH * loss.unit)
    return width if width > 0.1 else 0


def minimise(problem: LinearProblem, start: Point, run: Run) -> Point:
    """Improve `start` until the run's gap meets its goal, or the run stops."""
    design = problem.design
    loss = problem.loss
    stepper = Stepper(design, problem.penalty, run.is_overdue)
    pulls = Tally(design.combination)
    w, anchor, width = start
    smooth = loss.smoothed(width, anchor)
    z = design.times(w)
    decrease = math.inf
    size = 1.0
    idle = 0
    best_gap = math.inf
    stage_began = run.iterations
    stage_gap = math.inf
    # Rows that cut a recent step short keep some curvature, so that they do not cut the next.
    recalled: Floats | float = 0.0
    best: tuple[Point, Certificate] | None = None
    while True:
        beta, curvature = smooth.duals(z)
        pull = pulls.of(beta) + problem.tilt
        certificate = Certificate(problem, w, z, beta, pull)
        run.observe(certificate)
        # Only a whole step leaves the lasso's zeros exact.
        is_done = run.is_done and (size == 1 or not problem.penalty.l1)
        point = Point(w, beta, width)
        if is_done or run.seems_done(certificate, decrease):
            return point
        # Zero weights predict nothing, even where their objective is lower than a rough model's.
        if best is None or certificate.objective <= best[1].objective or not best[0].w.any():
            best = point, certificate
        if run.must_stop():
            return _best_or_last(best, point, run)
        if idle >= _IDLE_ITERATIONS or math.isnan(certificate.gap):
            run.stop = Status.STALLED
            return _best_or_last(best, point, run)
        curvature = np.maximum(curvature, recalled, out=curvature)
        if (
            width
            and certificate.loss_gap > decrease / _STAGE_END
            and run.is_too_smooth(certificate)
        ):
            moved = width * float(np.vdot((beta - anchor) / loss.smoothing_cost, beta - anchor))
            if decrease <= _STAGE_END * moved or not moved:
                # Where few duals are at a bound, moving the anchor is enough, and keeps steps easy.
                if not moved < certificate.loss_gap / 10 < stage_gap / 30:
                    narrower = _narrowed(loss, width, run.iterations - stage_began)
                    idle = idle + (narrower == width)
                    width = narrower
                anchor = beta
                stage_began = run.iterations
                stage_gap = certificate.loss_gap
                smooth = loss.smoothed(width, anchor)
                recalled = curvature
                decrease = math.inf
                continue
        if run.gap < best_gap / 2:
            best_gap = run.gap
            idle = 0
        idle += run.is_negligible(certificate, decrease)
        step = stepper.step(w, pull, curvature, rough=0.1 if size < 1 else 0.01)
        if run.iterations and run.must_stop():
            return _best_or_last(best, point, run)
        if len(w) > 1:
            # The joint loss ignores what all classes share, so the optimum has none of it. Beside
            # a large C the penalty is too weak to keep rounding out of that direction.
            step -= (w + step).mean(axis=0)
        direction = design.times(step)
        was_long = size >= _SHORT_STEP
        slope = _slope_along(problem, smooth, w, z, step, direction)
        size, decrease = _line_search(slope, run.is_overdue)
        if run.is_overdue():  # so there is no time for a certificate
            run.stop = Status.TIME_LIMIT
            if run.iterations:
                return _best_or_last(best, point, run)
            run.iterations = 1
            run.gap = math.inf
            return Point(w + size * step, beta, width)
        if size < _SHORT_STEP:
            ahead = direction * min(1, 4 * size)
            recalled = np.maximum(0.8 * recalled, _secant(smooth.duals(z + ahead)[0] - beta, ahead))
        else:
            recalled = 0.0 if was_long else 0.2 * recalled
        w = w + size * step
        z = z + size * direction
        run.iterations += 1


def _best_or_last(best: tuple[Point, Certificate], last: Point, run: Run) -> Point:
    """Return the last point, unless rounding or smoothing has made it clearly worse."""
    point, certificate = best
    if run.objective - certificate.objective <= run.tol * abs(certificate.objective):
        return last
    run.observe(certificate)
    return point


def _secant(change: Floats, move: Floats) -> Floats:
    """Return the curvature that would explain this change of the duals over this move of z."""
    work = np.abs(np.einsum("ki,ki->i", change, move))
    work[work == 0] = np.inf
    return (change != 0) * (np.einsum("ki,ki->i", change, change) / work)


def _slope_along(
    problem: LinearProblem, smooth: Smooth, w: Floats, z: Floats, step: Floats, direction: Floats
) -> Callable[[float], float]:
    """Return the objective's derivative along the step, from the left, by the size taken."""
    penalty = problem.penalty
    at = w[:, : penalty.size]
    along = step[:, : penalty.size]
    constant = penalty.l2 * float(np.vdot(at, along)) - float(np.vdot(problem.tilt, step))
    growth = penalty.l2 * float(np.vdot(along, along))
    if penalty.l1:
        at = at[along != 0]
        along = along[along != 0]

    def slope(size: float) -> float:
        total = constant + size * growth + smooth.slope(z, direction, size)
        if penalty.l1:
            total += penalty.l1 * float(np.sign(at + (size * (1 - 1e-9) or 1e-12) * along) @ along)
        return total

    return slope


def _line_search(
    slope: Callable[[float], float], is_overdue: Callable[[], bool]
) -> tuple[float, float]:
    """Return a size of at most 1 at which a convex function has nearly stopped falling.

    Also return about how much a whole step promised.
    """
    first = slope(0)
    if not first < 0:
        return 1.0 if first == 0 else 0.0, 0.0
    low = 0.0
    at_low = first
    high = 1.0
    at_high = slope(1)
    if at_high <= -0.01 * first:
        return 1.0, -first / 2
    for attempt in range(200):
        size = low + (high - low) * at_low / (at_low - at_high)
        if attempt % 2:  # the secant alone can creep, so also halve the range of magnitudes
            size = math.sqrt(low * high) if low else high / 10
        if is_overdue():
            return low or size, -first / 2
        value = slope(size)
        if 0.1 * first <= value <= -0.01 * first:
            return size, -first / 2
        if value < 0:
            low = size
            at_low = value
        else:
            high = size
            at_high = value
        if high - low < 1e-3 * high:
            break
    return low, -first / 2
