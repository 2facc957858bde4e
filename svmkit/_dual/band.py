"""Solves on a held band of samples near the margin, and checks the others only a few times.

With many features nearly all support vectors are free, and each moves several times. So their
matrix is computed once and held, rounded to 16 bits. Each round solves on that matrix, corrects the
gradient with true kernel values, and adds the samples that have come near the margin.
"""

import math

import numpy as np

from svmkit._dual import subsample
from svmkit._dual.convergence import restart_in_float64
from svmkit._dual.descent import Descent, Setback
from svmkit._dual.problem import Solution
from svmkit._dual.selection import choose_working_set
from svmkit._gram.band import ROUNDING, BandGram
from svmkit._monitor import Status
from svmkit._plan import dual as policy
from svmkit._qp.variables import Variables
from svmkit._threads import OutOfTime
from svmkit._typing import Floats, Indices


def suits(beta: Floats, unit: float) -> bool:
    """Whether the rounding of held values is small enough beside a solution's `unit`."""
    return bool(ROUNDING * np.linalg.norm(beta) < policy.BAND_NOISE * unit)


def start_from(descent: Descent, band: BandGram, rough: Solution, predicted: Floats) -> None:
    """Solve the band that a subsample's model suggests, and set a gradient that is true.

    `predicted` is each variable's gradient under that model.
    """
    ledger = descent.ledger
    variables = ledger.variables
    problem = ledger.problem
    unit = min(1, problem.unit_at(rough.variables))
    variables.gradient[:] = predicted
    sums = subsample.group_sums(problem)
    chosen, next_nearest = subsample.extrapolate(variables, rough.variables, sums)
    # A subsample has a larger share of support vectors, so the far end of its band can wait.
    count = min(band.capacity, max(policy.LEAST_BAND, int(policy.BAND_TRIM * len(chosen))))
    count = len(chosen) if len(chosen) == variables.size <= band.capacity else count
    next_nearest = np.union1d(next_nearest, chosen[count:])
    chosen = np.sort(chosen[:count])
    variables.gradient[:] = np.nan
    _set_gradient(descent, band, chosen)
    # A first look at the samples next to the band spares most of a second look at all.
    if len(next_nearest) and len(chosen) + len(next_nearest) <= 2 * band.capacity:
        _solve(descent, band, chosen, policy.BAND_FIRST_GAP * unit)
        if descent.has_ended:
            return _refresh(descent, chosen[:0])
        part = variables.take(chosen)
        variables.gradient[next_nearest] = _true_gradient(descent, next_nearest)
        distance = _distances(variables, part)
        reach = np.where(band.holds(variables.samples), policy.BAND_SPARE * unit, _reach(unit))
        known = np.union1d(chosen, next_nearest)
        count = max(policy.LEAST_BAND, int(np.count_nonzero(distance < reach)))
        chosen = np.sort(known[np.argsort((distance - reach)[known])[: min(count, band.capacity)]])
        band.hold(
            variables.samples[chosen], _farthest(variables, distance, policy.BAND_SPARE * unit)
        )
    noise = _noise(variables.beta)
    _solve(descent, band, chosen, max(_goal(descent, unit), noise))
    is_clear = (
        _distances(variables, variables.take(chosen))[chosen] > 2 * noise * policy.BAND_SAFETY
    )
    _refresh(descent, chosen[is_clear & (variables.beta[chosen] == 0)])


def refine(descent: Descent, band: BandGram) -> bool:
    """Go on from a true gradient. Return whether the gap has come to its goal."""
    ledger = descent.ledger
    variables = ledger.variables
    chosen = np.empty(0, np.intp)
    # Held-out samples have an empty box, and calibration reads their margins.
    held_out = np.flatnonzero((variables.lower == variables.upper) & (ledger.lag > 0))
    if len(held_out) and not descent.setback:
        variables.gradient[held_out] = _true_gradient(descent, held_out)
        ledger.lag[held_out] = 0
    failures = 0
    gap = variables.gap()
    while not descent.has_ended and ledger.float32:
        unit = min(1, ledger.problem.unit_at(variables))
        goal = _goal(descent, unit)
        if gap <= goal:
            return True
        if failures == policy.BAND_FAILURES or not suits(variables.beta, unit):
            return False
        distance = _distances(variables, variables)
        is_held = band.holds(variables.samples)
        wanted = np.flatnonzero(distance < np.where(is_held, 4 * gap, min(gap, _reach(unit))))
        fits = len(wanted) <= band.capacity
        chosen = wanted if fits else choose_working_set(variables, band.capacity, chosen)
        band.hold(
            variables.samples[chosen], _farthest(variables, distance, policy.BAND_SPARE * unit)
        )
        before = variables.beta.copy(), variables.gradient.copy()
        _solve(descent, band, chosen, 0.8 * goal if fits else max(goal, gap / 10))
        if not descent.setback:
            _correct(descent, chosen, *before)
        earlier = gap
        gap = variables.gap()
        failures += gap > (0.5 if fits else 1) * earlier
    if descent.setback is Setback.NEEDS_FLOAT64:
        restart_in_float64(descent)
    return False


def _goal(descent: Descent, unit: float) -> float:
    """A little under `tol`, which leaves room for the float64 check."""
    return 0.95 * descent.settings.tol * unit


def _reach(unit: float) -> float:
    return policy.BAND_REACH * unit


def _noise(change: Floats) -> float:
    """Return how far a gradient that follows this change on held values is off, at most."""
    return policy.BAND_DEVIATIONS * ROUNDING * math.sqrt(change @ change)


def _distances(variables: Variables, solved: Variables) -> Floats:
    """Return how far each gradient is from a violation, given the thresholds of `solved`."""
    to_rise, to_fall = variables.urgency()
    thresholds = np.full(variables.size, solved.threshold(0))
    if variables.split < variables.size:
        thresholds[variables.split :] = solved.threshold(1)
    return np.minimum(thresholds - to_rise, -thresholds - to_fall)


def _farthest(variables: Variables, distance: Floats, least: float) -> Indices:
    """Return the samples beyond this distance from a violation, the farthest first."""
    far = np.flatnonzero(distance > least)
    return variables.samples[far[np.argsort(-distance[far])]]


def _solve(descent: Descent, band: BandGram, chosen: Indices, goal: float) -> None:
    """Solve for the chosen variables on held values. The other gradients do not follow."""
    variables = descent.ledger.variables
    part = variables.take(chosen)
    with descent.using(band, descent.plan.on_band):
        descent.run(part, goal)
    descent.resume_after_stall()
    variables.beta[chosen] = part.beta
    variables.gradient[chosen] = part.gradient
    if descent.stop == Status.TIME_LIMIT:
        raise OutOfTime


def _set_gradient(descent: Descent, band: BandGram, chosen: Indices) -> None:
    """Hold the chosen variables' samples, and compute their gradient from nothing."""
    variables = descent.ledger.variables
    samples = variables.samples
    band.hold(samples[chosen], spare=samples[:0])
    gradient = descent.ledger.problem.target[chosen]
    is_held = band.holds(samples)
    for gram, is_its in (band, is_held), (descent.ledger.gram, ~is_held):
        used = np.flatnonzero(is_its & (variables.beta != 0))
        gradient -= gram.product(samples[chosen], samples[used], variables.beta[used], True)
    variables.gradient[chosen] = gradient


def _true_effect(descent: Descent, targets: Indices, change: Floats) -> Floats:
    """Return how far the gradient of the variables `targets` falls by a change of all of them."""
    gram = descent.ledger.gram
    samples = descent.ledger.variables.samples
    by_sample = np.bincount(samples, change).astype(float, copy=False)
    moved = np.flatnonzero(by_sample)
    wanted = np.unique(samples[targets])
    effect = np.zeros(len(by_sample))
    if np.count_nonzero(by_sample[wanted]) > len(moved) / 2:
        effect[moved] = gram.symmetric_product(moved, by_sample[moved], float32=True)
        wanted = wanted[by_sample[wanted] == 0]
    effect[wanted] = gram.product(wanted, moved, by_sample[moved], float32=True)
    return effect[samples[targets]]


def _true_gradient(descent: Descent, targets: Indices) -> Floats:
    ledger = descent.ledger
    return ledger.problem.target[targets] - _true_effect(descent, targets, ledger.variables.beta)


def _refresh(descent: Descent, kept: Indices) -> None:
    """Compute the gradient from nothing, but for the variables `kept`, whose own is near enough."""
    ledger = descent.ledger
    if descent.setback is Setback.NEEDS_FLOAT64:
        return restart_in_float64(descent)
    if descent.setback:
        return
    is_stale = np.ones(ledger.variables.size, bool)
    is_stale[kept] = False
    stale = np.flatnonzero(is_stale)
    ledger.variables.gradient[stale] = _true_gradient(descent, stale)
    ledger.lag[kept] = policy.BAND_SAFETY * _noise(ledger.variables.beta)
    ledger.forget_steps()


def _correct(descent: Descent, chosen: Indices, beta: Floats, gradient: Floats) -> None:
    """Bring the gradient from these earlier values up to date, wherever it could matter.

    No margin moves by more than w does, since the kernel is 1 on its diagonal. A sample that is
    further than that from a violation only has the bound added to its lag.
    """
    ledger = descent.ledger
    variables = ledger.variables
    change = variables.beta - beta
    noise = _noise(change)
    solved = variables.take(chosen)
    squared_move = change[chosen] @ (gradient[chosen] - solved.gradient)
    bound = np.full(variables.size, math.sqrt(abs(squared_move) + noise * np.abs(change).sum()))
    bound[chosen] = policy.BAND_SAFETY * noise
    distance = _distances(variables, solved)
    is_clear = (distance > 1.1 * (bound + ledger.lag)) & (variables.lower < variables.upper)
    is_clear &= (beta == 0) & (change == 0)  # the objective needs the others
    unit = min(1, ledger.problem.unit_at(solved))
    if noise <= policy.BAND_NEGLIGIBLE * descent.settings.tol * unit:
        is_clear[chosen] = True
        ledger.noise[chosen] += bound[chosen]  # like float32's rounding, which probes can measure
        bound[chosen] = 0
    # A gradient that lags is computed afresh, since no change would make it true.
    afresh = np.flatnonzero(~is_clear & (ledger.lag > policy.BAND_SAFETY * noise + ledger.floor()))
    is_updated = ~is_clear
    is_updated[afresh] = False
    updated = np.flatnonzero(is_updated)
    variables.gradient[updated] = gradient[updated] - _true_effect(descent, updated, change)
    variables.gradient[afresh] = _true_gradient(descent, afresh)
    ledger.lag[afresh] = 0
    ledger.lag[is_clear] += bound[is_clear]
