"""Follows a plan: sets up the storage, and tries the routes in order."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svmkit._dual import band, routes, subsample
from svmkit._dual.descent import Descent
from svmkit._dual.precision import FLOAT64_ROUNDOFF, Ledger
from svmkit._dual.problem import PrecisionLost, Problem, Solution
from svmkit._dual.routes import Outcome, Unfinished
from svmkit._dual.start import move_near, move_to
from svmkit._gram.arena import Arena
from svmkit._gram.band import BandGram
from svmkit._gram.base import Gram
from svmkit._gram.cached import CachedGram
from svmkit._gram.held import HeldGram
from svmkit._monitor import Monitor
from svmkit._plan import dual as policy
from svmkit._plan.dual import Attempt, Plan, Route, Settings, Start, plan_dual
from svmkit._plan.storage import Origin, Storage
from svmkit._threads import OutOfTime
from svmkit._typing import Indices


@dataclass(frozen=True)
class Solver:
    """Solves problems on `samples` of a kernel matrix, which is in the storage of the plan."""

    gram: Gram
    samples: Indices
    settings: Settings
    plan: Plan
    band: BandGram | None = None
    arena: Arena | None = None

    @classmethod
    def following(
        cls,
        plan: Plan,
        gram: Gram,
        samples: Indices,
        settings: Settings,
        arena: Arena | None = None,
    ) -> Solver:
        """Return the solver with `gram` put into the plan's storage, in `arena` if there is one."""
        held = None
        if plan.storage is Storage.HELD and gram.costs.origin is not Origin.HELD:
            float32 = gram.costs.allows_float32
            out = None
            if arena:
                arena.claim(None)
                out = arena.array((len(samples),) * 2, np.float32 if float32 else np.float64)
            gram = HeldGram(gram, samples, gram.square(samples, float32, out))
        elif plan.storage is Storage.CACHED:
            arena = arena or Arena(plan.cache_bytes)
            if plan.band_capacity:
                held = BandGram(gram, int(samples.max()) + 1, plan.band_capacity, arena)
            gram = CachedGram(gram, samples, plan.cache_bytes, arena)
        return cls(gram, samples, settings, plan, held, arena)

    def adapted_to(self, problem: Problem, monitor: Monitor) -> Solver:
        """Return the solver to use, where the plan left that to the share of support vectors."""
        if not self.plan.may_hold:
            return self
        gram = self.gram.uncached
        with suppress(OutOfTime):
            beta = np.asarray(problem.start)
            if not problem.is_warm:
                rough = self._solve_subsample(problem, monitor)[1]
                beta = rough.variables.beta if isinstance(rough, Solution) else beta
            n_samples = len(self.samples)
            n_variables = len(problem.samples)
            reads = np.count_nonzero(beta) / beta.size * n_variables / n_samples
            plan = plan_dual(gram.costs, n_samples, self.settings, 1, n_variables, reads)
            if plan.storage is Storage.HELD:
                return Solver.following(plan, gram, self.samples, self.settings, self.arena)
        return replace(self, plan=replace(self.plan, may_hold=False))

    def solve(
        self, problem: Problem, monitor: Monitor, nearby: Solution | None = None
    ) -> Solution | PrecisionLost:
        """Solve `problem`. A `nearby` solution, of the same samples and target, saves work."""
        descent = self._begin(problem, monitor, nearby)
        outcome: Outcome = Unfinished(None, 0)
        for index, attempt in enumerate(self._attempts(descent, nearby)):
            assert isinstance(outcome, Unfinished)
            if index:
                descent = self._begin(problem, monitor, None)
                descent.count(outcome.steps)
            if attempt.route is Route.SMO:
                descent.allowance = attempt.allowance
                outcome = self._by_smo(descent, outcome)
            else:
                outcome = routes.through_features(descent, attempt) or outcome
            if not isinstance(outcome, Unfinished):
                break
        assert not isinstance(outcome, Unfinished)  # the last attempt has no limit
        if isinstance(outcome, Solution):
            outcome.attempt = attempt
        return outcome

    def _attempts(self, descent: Descent, nearby: Solution | None) -> tuple[Attempt, ...]:
        """Return those of the plan that suit this problem."""
        ledger = descent.ledger
        *early, last = self.plan.attempts
        widest = ledger.problem.widest
        if not early or math.isinf(widest):
            return (last,)
        if nearby is not None and nearby.attempt.route is Route.FACTOR:
            return nearby.attempt, last
        if early[-1].route is Route.FEATURES:
            size = ledger.typical * math.sqrt(ledger.scale @ ledger.scale)
            if FLOAT64_ROUNDOFF * widest * size > self.settings.tol:  # SMO would chase rounding
                return early[-1], last
        n_variables = ledger.variables.size
        is_large = early[0].route is Route.FEATURES and n_variables > policy.PROBE_FROM
        if is_large and self._has_few_support_vectors(ledger.problem, descent.monitor):
            return Attempt(Route.SMO, policy.PROBED_ALLOWANCE * n_variables), *early, last
        return self.plan.attempts

    def _has_few_support_vectors(self, problem: Problem, monitor: Monitor) -> bool:
        """Whether a few steps solve a small subsample. SMO then beats any pass over features."""
        _, small = subsample.subproblem(problem, len(problem.samples) // policy.PROBE_SIZE)
        rough = self.settings._replace(tol=0.1, max_steps=policy.PROBE_STEPS, reports_gap=False)
        plan = plan_dual(self.gram.costs, len(small.samples), rough, reads=0)
        outcome = Solver(self.gram, small.samples, rough, plan).solve(small, monitor.preliminary())
        if not isinstance(outcome, Solution) or outcome.status:
            return False
        return bool(np.count_nonzero(outcome.variables.beta) < policy.PROBE_STEPS)

    def _begin(self, problem: Problem, monitor: Monitor, nearby: Solution | None) -> Descent:
        if nearby is None:
            variables = problem.variables(0, problem.target)
        else:
            variables = problem.variables(nearby.variables.beta, nearby.variables.gradient)
        ledger = Ledger(self.gram.uncached, problem, variables, self.plan.float32)
        if not problem.homogeneous:
            ledger.make_bounds_finite()
        descent = Descent(ledger, self.gram, self.plan, self.settings, monitor)
        if nearby is not None:
            ledger.noise += nearby.noise
            ledger.lag += nearby.lag
            descent.kernel_rows = nearby.kernel_rows
        return descent

    def _by_smo(self, descent: Descent, earlier: Unfinished) -> Outcome:
        if (reached := earlier.beta) is not None:
            return routes.by_smo(descent, lambda: move_to(descent, reached))
        return routes.by_smo(descent, lambda: self._start(descent))

    def _start(self, descent: Descent) -> None:
        problem = descent.ledger.problem
        held = self.band
        is_brief = descent.allowance <= policy.PROBED_ALLOWANCE * len(problem.samples)
        if self.plan.start is Start.SUBSAMPLE and not (problem.is_warm or is_brief):
            held = self._start_from_subsample(descent)
        else:
            with descent.using(self.gram if held is None else self.gram.uncached, self.plan):
                move_to(descent, problem.start)
        if held is not None and band.refine(descent, held):
            descent.gram = self.gram.uncached  # what little is left would not repay a cache

    def _solve_subsample(
        self, problem: Problem, monitor: Monitor
    ) -> tuple[Indices, Solution | PrecisionLost]:
        """Return the subsample's variables, and its rough solution."""
        stride, gap = self.plan.subsample
        chosen, small = subsample.subproblem(problem, stride)
        tol = max(self.settings.tol, gap)
        rough = self.settings._replace(tol=tol, reports_gap=False, keeps_rows=False)
        gram = self.gram.uncached
        samples = np.unique(small.samples)
        plan = policy.plan_subsample(gram.costs, len(samples), rough, len(chosen))
        solver = Solver.following(plan, gram, samples, rough)
        return chosen, solver.solve(small, monitor.preliminary())

    def _start_from_subsample(self, descent: Descent) -> BandGram | None:
        """Return the band, if it is in use."""
        problem = descent.ledger.problem
        chosen, rough = self._solve_subsample(problem, descent.monitor)
        if isinstance(rough, PrecisionLost):  # its box is wider, so the problem itself may be fine
            move_to(descent, problem.start)
            return None
        if 0 < rough.attempt.rank <= policy.LOW_RANK and descent.allowance < math.inf:
            descent.give_way()
            return None
        descent.count(rough.steps)
        suits = band.suits(rough.variables.beta, min(1, problem.unit_at(rough.variables)))
        held = self.band if suits else None
        with descent.using(self.gram if held is None else self.gram.uncached, self.plan):
            move_near(descent, rough, chosen, held)
        return held
