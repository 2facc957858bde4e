"""Keeps account of rounding in the scores, and removes it where it could matter.

Kernel values are mostly float32. Their errors add up like a random walk in the changes of the
coefficients, which gives each score an estimated noise. Before a solution is returned, every score
that could set the gap within that noise is recomputed in float64. The errors found then check the
estimate: they widen it if they come near it, and narrow it if they are far below.
"""

from __future__ import annotations

import math

import numpy as np

from svmkit._dual.problem import PrecisionLost, Problem
from svmkit._gram.base import Gram
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices

FLOAT32_ROUNDOFF = 2.0**-24
FLOAT64_ROUNDOFF = 2.0**-53
_SAFETY = 2
_PROBES = 8
FAR_OUT = 1e3  # times the typical noise scale
# As shares of the problem's unit: the noise at which a precision is given up, and the noise that
# a reduced box aims for.
_USELESS = 0.05
_WORKABLE = 1e-4


class NeedsDouble(ArithmeticError):
    """float32 kernel values are too coarse for the coefficients that this problem has."""


class Ledger:
    """The rounding in the scores of one problem's `variables`."""

    def __init__(self, gram: Gram, problem: Problem, variables: Variables, float32: bool) -> None:
        self.gram = gram
        self.problem = problem
        self.variables = variables
        self.float32 = float32
        self.scale = gram.noise_scale(problem.samples)
        # The lower quartile: a few outlying rows must not decide for all.
        quartile = len(self.scale) // 4
        self.typical = float(np.partition(self.scale, quartile)[quartile]) or float(
            self.scale.max()
        )
        self.noise = np.zeros(variables.size)
        # A target far beyond the others is either far from setting the gap, or needs coefficients
        # so large that their rounding counts for more.
        sizes = np.abs(problem.target)
        reach = 0 if callable(problem.unit) else 100 * problem.unit
        self._target_size = float(sizes.max())
        if self._target_size > reach:
            self._target_size = min(self._target_size, float(np.median(sizes)) + reach)
        self._walk = 0.0
        self._settled = variables.beta.copy()

    @property
    def roundoff(self) -> float:
        return FLOAT32_ROUNDOFF if self.float32 else FLOAT64_ROUNDOFF

    def size_of(self, coef: Floats, scale: Floats) -> float:
        weighted = coef * scale
        return math.sqrt(weighted @ weighted)

    def record(self, change: Floats, scale: Floats) -> None:
        """Note that the scores are following this change of the coefficients."""
        self._walk = math.hypot(self._walk, self.size_of(change, scale))

    def check(self, part: Variables, scale: Floats) -> None:
        """Raise if the precision in use cannot carry these coefficients."""
        unit = self.problem.unit
        if callable(unit):  # the nu forms keep their coefficients small
            return
        size = self.size_of(part.beta, scale)
        if self.float32:
            if not FLOAT32_ROUNDOFF * self.typical * max(size, self._walk) < _USELESS * unit:
                raise NeedsDouble
        elif not (noise := FLOAT64_ROUNDOFF * self.typical * size) < _USELESS * unit:
            raise PrecisionLost(np.abs(part.beta).max() * _WORKABLE * unit / noise)

    def check_bounds(self) -> None:
        """Raise if a coefficient has reached the finite stand-in for a larger bound.

        `check` misses that for a sample at the origin, whose kernel values have no rounding.
        """
        beta, _, lower, upper = self.variables.table
        is_held = ((beta >= upper) & (upper < self.problem.upper)) | (
            (beta <= lower) & (lower > self.problem.lower)
        )
        if (is_held := is_held & (lower < upper)).any():
            raise PrecisionLost(float(np.abs(beta[is_held]).min()) / 10)

    def choose_precision(self, start: Floats, tol: float) -> None:
        """Go to float64 if float32's rounding would spoil a start that is optimal to `tol`."""
        self.float32 &= FLOAT32_ROUNDOFF * self.typical * self.size_of(start, self.scale) < tol

    def unresolved(self, beta: Floats, tol: float) -> Indices:
        """Return the far-out variables whose scores float64 cannot resolve to `tol` at `beta`."""
        rounding = FLOAT64_ROUNDOFF * self.size_of(beta, self.scale) * self.scale
        return np.flatnonzero((rounding > tol) & (self.scale > FAR_OUT * self.typical))

    def floor(self) -> float:
        """Return the gap below which float64 scores are mostly rounding."""
        size = self.typical * self.size_of(self.variables.beta, self.scale)
        return FLOAT64_ROUNDOFF * (size + 4 * self._target_size)

    def settle(self) -> None:
        """Add the changes since the last call to each score's noise."""
        beta = self.variables.beta
        walk = self._walk + self.size_of(beta - self._settled, self.scale)
        self.noise += (_SAFETY * self.roundoff * walk) * self.scale
        self._walk = 0.0
        self._settled[:] = beta

    def certify(self, negligible: float, caution: float = 16) -> None:
        """Make the gap exact, but for `negligible`.

        Before many scores are recomputed, a few of them may lower the noise to `caution` times the
        largest error among them.
        """
        may_trust_probes = True
        self.settle()
        variables = self.variables
        noise = self.noise
        while len(doubtful := variables.could_set_gap(noise, negligible)):
            is_probe = may_trust_probes and len(doubtful) > 8 * _PROBES
            may_trust_probes = False
            if is_probe:
                doubtful = doubtful[scattered(len(doubtful), 3 * _PROBES)]
            elif len(doubtful) < _PROBES < variables.size:
                probes = scattered(variables.size, _PROBES)
                doubtful = np.union1d(doubtful, probes[noise[probes] > negligible])
            exact = self.exact_scores(doubtful)
            excess = float((np.abs(exact - variables.gradient[doubtful]) / noise[doubtful]).max())
            variables.gradient[doubtful] = exact
            noise[doubtful] = 0
            if excess > 0.25:  # repeated rows, for one, make errors add up in step
                noise *= 8 * excess
            elif is_probe:
                noise *= min(1, max(caution * excess, caution**2 / 2000))

    def exact_scores(self, chosen: Indices) -> Floats:
        rows = self.problem.samples
        beta = self.variables.beta
        support = np.flatnonzero(beta)
        fitted = self.gram.product(rows[chosen], rows[support], beta[support], float32=False)
        return self.problem.target[chosen] - fitted


class Patience:
    """Notices when steps improve neither the objective nor the gap, `allowance` times in a row.

    That happens at the limit of float64, and with a "kernel" matrix that is not symmetric.
    """

    def __init__(self, variables: Variables, allowance: int) -> None:
        self.variables = variables
        self.allowance = allowance
        self._origin: Floats | None = None
        self._best_gap = math.inf
        self._best_gain = 0.0
        self._idle = 0

    def is_exhausted(self, gap: float) -> bool:
        if gap < 0.9 * self._best_gap:
            self._best_gap = gap
            self._idle = 0
            self._origin = None
            return False
        beta = self.variables.beta
        score = self.variables.gradient
        if self._origin is None:
            self._origin = self.variables.table[:2].copy()
            self._best_gain = 0.0
        first_beta, first_score = self._origin
        gain = (beta - first_beta) @ (score + first_score) / 2
        gain -= self.variables.epsilon * (np.abs(beta) - np.abs(first_beta)).sum()
        if gain > self._best_gain * (1 + 1e-6):
            self._best_gain = gain
            self._idle = 0
        else:
            self._idle += 1
        return self._idle > self.allowance
