"""Newton's method on a smoothed loss, inside the method of multipliers.

Newton's method does not care about the features' units, and the rounding of the kinks is measured
in units of z, so the number of iterations hardly depends on either the units or C.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._linear.losses import Smooth
from svmkit._linear.problem import LinearProblem, Run
from svmkit._linear.steps import Stepper
from svmkit._monitor import Status
from svmkit._typing import Floats

T = dict(fall=5, stage=0.05, damp=1e-3, band=8, v=0); T.update(eval(os.environ.get("T", "{}")))
_LEAST_WIDTH = 1e-11
_LEAST_DAMPING = 1e-14
_IDLE_ITERATIONS = 6
_SUBSAMPLE_STRIDE, _SUBSAMPLE_ROWS_PER_WEIGHT, _SUBSAMPLE_FROM = 8, 100, 20_000


class Point(NamedTuple):
    w: Floats
    beta: Floats
    width: float


def minimise(problem: LinearProblem, start: Point, run: Run) -> Point:
    """Improve `start` until the run's gap meets its goal, or the run stops."""
    design, loss = problem.design, problem.loss
    stepper = Stepper(design, problem.penalty)
    w, anchor, width = start
    smooth, z = loss.smoothed(width, anchor), design.times(w)
    damping, decrease, size, idle, best_gap = _LEAST_DAMPING, math.inf, 1.0, 0, math.inf
    while True:
        beta, curved = smooth.duals(z)
        pull = problem.pull(beta)
        certificate = problem.certificate(w, z, beta, pull)
        run.observe(certificate)
        if T["v"]: print(run.iterations, f"n {design.n_rows} width {width:.1e} curved {curved.sum()} size {size:.2g} damp {damping:.0e} dec {decrease:.1e} lossgap {certificate.loss_gap:.1e} gap {run.gap:.2e} obj {run.objective:.8g} nnz {np.count_nonzero(w)}")
        # Only a whole step leaves the lasso's zeros exact.
        if (run.gap <= run.goal and (size == 1 or not problem.penalty.l1)) or run.must_stop():
            return Point(w, beta, width)
        is_rough = loss.has_kinks and certificate.loss_gap > run.goal / 2
        if is_rough and decrease <= T["stage"] * certificate.loss_gap and idle < _IDLE_ITERATIONS:
            idle += width <= _LEAST_WIDTH * loss.unit
            width = max(width / T["fall"], _LEAST_WIDTH * loss.unit)
            smooth, decrease = loss.smoothed(width, beta), math.inf
            continue
        if run.gap < best_gap / 2:
            best_gap, idle = run.gap, 0
        idle += decrease <= 1e-15 * abs(run.objective)
        if idle >= _IDLE_ITERATIONS:
            run.stop = Status.STALLED
            return Point(w, beta, width)
        rough = 0.1 if size < 1 else 0.01
        step = stepper.step(w, pull, smooth.stiffness, curved, damping, rough)
        direction = design.times(step)
        size, decrease = _line_search(_slope_along(problem, smooth, w, z, step, direction))
        w, z = w + size * step, z + size * direction
        if size == 1:
            damping = max(damping / 10, _LEAST_DAMPING)
        elif size < 0.1:
            damping = max(damping * 10, T["damp"]) if damping < 1 else damping
        run.iterations += 1


def _slope_along(
    problem: LinearProblem, smooth: Smooth, w: Floats, z: Floats, step: Floats, direction: Floats
) -> Callable[[float], float]:
    """Return the objective's derivative along the step, from the left, by the size taken."""
    penalty = problem.penalty
    at, along = w[:, : penalty.size], step[:, : penalty.size]
    constant = penalty.l2 * float(np.vdot(at, along)) - float(np.vdot(problem.tilt, step))
    growth = penalty.l2 * float(np.vdot(along, along))
    if penalty.l1:
        at, along = at[along != 0], along[along != 0]

    def slope(size: float) -> float:
        total = constant + size * growth + smooth.slope(z, direction, size)
        if penalty.l1:
            total += penalty.l1 * np.sign(at + (size * (1 - 1e-9) or 1e-12) * along) @ along
        return total

    return slope


def _line_search(slope: Callable[[float], float]) -> tuple[float, float]:
    """Return a size of at most 1 at which a convex function has nearly stopped falling.

    Also return about how much a whole step promised.
    """
    first = slope(0)
    if not first < 0:
        return 1.0 if first == 0 else 0.0, 0.0
    low, at_low, high, at_high = 0.0, first, 1.0, slope(1)
    if at_high <= -0.01 * first:
        return 1.0, -first / 2
    for attempt in range(200):
        size = low + (high - low) * at_low / (at_low - at_high)
        if attempt % 2:  # the secant alone can creep
            size = math.sqrt(size * high) if 2 * size < low + high else (low or size / 1e4) ** 0.5 * size**0.5
        value = slope(size)
        if 0.1 * first <= value <= -0.01 * first:
            return size, -first / 2
        if value < 0:
            low, at_low = size, value
        else:
            high, at_high = size, value
        if high - low < 1e-3 * high:
            break
    return low, -first / 2
