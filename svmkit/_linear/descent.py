"""Dual coordinate descent, for problems on one design that share their passes over all of it.

A sweep visits only the samples that are not shrunk, and estimates their duality gap on the way.
When that is low enough, one product gives the outputs of all samples. They certify the gap, or else
tell which samples the next sweeps must visit.
"""

import math
from collections.abc import Sequence

import numpy as np

from svmkit._data.design import aligned_copy
from svmkit._data.features import Features
from svmkit._linear.newton import Point
from svmkit._linear.problem import Certificate, LinearProblem, Run
from svmkit._plan import linear as policy
from svmkit._typing import Floats


class Descent:
    """One problem's sweeps, for up to so many epochs' worth of work.

    `warm` is the certificate of the start, if that is near the optimum.
    """

    def __init__(
        self,
        problem: LinearProblem,
        start: Point,
        run: Run,
        epochs: float,
        warm: Certificate | None,
    ) -> None:
        self.problem = problem
        self._start = start
        self._run = run
        self._epochs = min(epochs, run.max_iter / 2)
        self._spent = 0.0  # in epochs
        self._goal = math.inf  # for the estimated gap. The first sweep after a check sets it.
        self._final_goal = 0.0
        self._is_due = False  # for a check
        held = problem.design.held
        self._intercepts = np.s_[:, held.source.n_features :]
        self._scale = scale = _intercept_scale(problem)
        features = Features(
            held.source, held.members, scale * held.bias, held.n_intercepts, held.split
        )
        if warm:
            self._w = aligned_copy(warm.correlation)
        elif start.beta.any():
            self._w = aligned_copy(problem.correlation(start.beta))
        else:
            self._w = aligned_copy(problem.plus_linear_term(0 * start.w))
        # An intercept is penalised for leaving its last value, which it then follows.
        inertia = 1 if problem.has_free_intercept else 1 - scale**2
        centres = inertia / scale * start.w[self._intercepts]
        self._w[self._intercepts] = centres + scale * self._w[self._intercepts]
        self._sweeper = problem.loss.sweeper(features, start.beta, self._w)
        self._sweeper.follow_intercepts(inertia, centres)
        self._fall = policy.GAP_FALL_PER_CHECK
        if warm and not problem.loss.has_kinks:  # at a kink, weights say little about the duals
            self._sweeper.shrink(warm.z, policy.WARM_SLACK * problem.loss.unit)
            self._final_goal = run.allowed_gap(warm)
            self._fall = policy.WARM_GAP_FALL_PER_CHECK

    @property
    def point(self) -> Point:
        w = self._w.copy()
        w[self._intercepts] *= self._scale
        return self._start._replace(w=w)

    def sweep(self, most_visits: int) -> bool:
        """Make up to so many visits, and return whether to go on before a check."""
        if self._is_due or self._spent >= self._epochs or self._run.must_stop():
            return False
        n = self.problem.design.n_samples
        most_visits = min(most_visits, math.ceil((self._epochs - self._spent) * n))
        visits, is_met = self._sweeper.sweep(most_visits, gap=self._goal)
        self._spend(visits / n)
        if is_met and self._goal == math.inf:
            self._goal = max(self._sweeper.gap / self._fall, self._final_goal)
            is_met = self._sweeper.gap <= self._goal
        self._is_due = is_met
        return not is_met

    def sweep_until_due(self) -> bool:
        """Return whether a check is due. If not, a limit has ended the descent."""
        visits = int(policy.SWEEP_OPERATIONS / (self.problem.design.per_row * len(self._w)))
        while self.sweep(visits + 1):
            pass
        return self._is_due

    def check(self, w: Floats, z: Floats) -> bool:
        """Certify the point's weights, whose outputs are z. Return whether to go on."""
        beta = self._start.beta
        certificate = Certificate(self.problem, w, z, beta, self.problem.correlation(beta))
        self._run.observe(certificate)
        if self._run.is_done:
            return False
        allowed = policy.ESTIMATE_OVER_GAP * self._run.allowed_gap(certificate)
        self._final_goal = min(allowed, self._sweeper.gap / 2)
        self._goal = math.inf
        self._is_due = False
        self._spend(1)
        self._sweeper.unshrink(z)
        return True

    def _spend(self, epochs: float) -> None:
        self._spent += epochs
        self._run.iterations = min(math.ceil(self._spent), self._run.max_iter)


def descend(descents: Sequence[Descent]) -> None:
    """Go on until each is certified or meets a limit."""
    design = descents[0].problem.design
    workers = design.workers
    if len(descents) > 1:
        # Until samples are shrunk in the second sweep, all have the same order. So in turns they
        # find the samples in the cache.
        n_turns = math.ceil(design.n_samples * design.per_row / policy.TURN_OPERATIONS)
        turn = math.ceil(design.n_samples / n_turns)
        for _ in range(2 * n_turns):
            workers.map(lambda descent: descent.sweep(turn), descents)
    while descents := _where(descents, workers.map(Descent.sweep_until_due, descents)):
        weights = [descent.point.w for descent in descents]
        outputs = np.split(design.times(np.concatenate(weights)), len(descents))
        checks = list(zip(descents, weights, outputs, strict=True))
        descents = _where(descents, workers.map(lambda check: Descent.check(*check), checks))


def _where(descents: Sequence[Descent], is_kept: Sequence[bool]) -> list[Descent]:
    return [descent for descent, keep in zip(descents, is_kept, strict=True) if keep]


def _intercept_scale(problem: LinearProblem) -> float:
    """Return the factor on the intercept's feature, which adds to every sample's curvature."""
    design = problem.design
    if not design.held.n_intercepts:
        return 1.0
    norm = float(design.squared_norms().mean())
    if problem.has_free_intercept:
        return math.sqrt(norm or 1)
    curvature = norm + 0.5 / float(problem.loss.cost.mean())
    return min(1.0, math.sqrt(policy.INTERCEPT_SHARE * curvature) / design.held.bias)
