"""Keeps account of rounding in the gradients, and removes it where it could matter.

Kernel values are mostly float32. Their errors add up like a random walk in the changes of the
coefficients, which gives each gradient an estimated noise. Before a solution is returned, every
gradient that could set the gap within that noise is recomputed in float64. The errors found then
check the estimate: they widen it if they come near it, and narrow it if they are far below.
"""

import math

import numpy as np

from svmkit._dual.problem import PrecisionLost, Problem
from svmkit._gram.base import Gram
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices

FLOAT32_ROUNDOFF = 2.0**-24
FLOAT64_ROUNDOFF = 2.0**-53
_SAFETY = 2  # times the random walk's estimate
_PROBES = 8  # variables whose exact gradient checks that estimate
FAR_OUT = 1e3  # times the typical noise scale
# As shares of the problem's unit: the noise at which a precision is given up, and the noise that
# a reduced box aims for.
_USELESS = 0.05
_WORKABLE = 1e-4


class Ledger:
    """The rounding in the gradients of one problem's `variables`."""

    def __init__(self, gram: Gram, problem: Problem, variables: Variables, float32: bool) -> None:
        self.gram = gram
        self.problem = problem
        self.variables = variables
        self.float32 = float32
        self.scale = gram.noise_scale(problem.samples)
        # The lower quartile: a few outlying samples must not decide for all.
        quartile = len(self.scale) // 4
        self.typical = float(np.partition(self.scale, quartile)[quartile]) or float(
            self.scale.max()
        )
        self.noise = np.zeros(variables.size)
        #: A bound on each gradient's further error, from changes that it has not followed.
        self.lag = np.zeros(variables.size)
        # A target far beyond the others is either far from setting the gap, or needs coefficients
        # so large that their rounding counts for more.
        sizes = np.abs(problem.target)
        reach = 0 if problem.homogeneous else 100 * problem.unit
        self._target_size = float(sizes.max())
        if self._target_size > reach:
            self._target_size = min(self._target_size, float(np.median(sizes)) + reach)
        #: Of sweeps that kept their own float32 gradient, since the last `settle`.
        self.squared_rounding = 0.0
        self._walk = 0.0
        self._settled = variables.beta.copy()

    @property
    def roundoff(self) -> float:
        return FLOAT32_ROUNDOFF if self.float32 else FLOAT64_ROUNDOFF

    def size_of(self, coef: Floats, scale: Floats) -> float:
        weighted = coef * scale
        return math.sqrt(weighted @ weighted)

    def record(self, change: Floats, scale: Floats) -> None:
        """Note that the gradients are following this change of the coefficients."""
        self._walk = math.hypot(self._walk, self.size_of(change, scale))

    def carries(self, part: Variables, scale: Floats) -> bool:
        """Whether the precision in use can carry these coefficients."""
        if self.problem.homogeneous:  # which keeps them small
            return True
        size = max(self.size_of(part.beta, scale), self._walk * self.float32)
        return self.roundoff * self.typical * size < _USELESS * self.problem.unit

    def loss(self, part: Variables, scale: Floats) -> PrecisionLost:
        """Return the outcome for coefficients that float64 cannot carry."""
        noise = FLOAT64_ROUNDOFF * self.typical * self.size_of(part.beta, scale)
        return PrecisionLost(np.abs(part.beta).max() * _WORKABLE * self.problem.unit / noise)

    def make_bounds_finite(self) -> None:
        """Turn an endless step into a finite one, which is then found too large to carry."""
        start = self.problem.start
        lower = self.variables.lower
        upper = self.variables.upper
        scale = np.clip(self.scale, 1e-6 * self.typical, self.typical)
        limit = 1e18 * self.problem.unit / np.maximum(self.typical * scale, 1e-100)
        np.maximum(lower, np.minimum(-limit, start), out=lower)
        np.minimum(upper, np.maximum(limit, start), out=upper)

    def loss_at_bounds(self) -> PrecisionLost | None:
        """Return the outcome if a coefficient has reached the finite stand-in for a larger bound.

        `carries` misses that for a sample at the origin, whose kernel values have no rounding.
        """
        beta, _, lower, upper = self.variables.table
        is_stuck = ((beta >= upper) & (upper < self.problem.upper)) | (
            (beta <= lower) & (lower > self.problem.lower)
        )
        is_stuck &= lower < upper
        return PrecisionLost(float(np.abs(beta[is_stuck]).min()) / 10) if is_stuck.any() else None

    def choose_precision(self, start: Floats, tol: float) -> None:
        """Go to float64 if float32's rounding would spoil a start that is optimal to `tol`."""
        self.float32 &= FLOAT32_ROUNDOFF * self.typical * self.size_of(start, self.scale) < tol

    def unresolved(self, beta: Floats, tol: float) -> Indices:
        """Return the far-out variables whose gradient float64 cannot resolve to `tol`."""
        rounding = FLOAT64_ROUNDOFF * self.size_of(beta, self.scale) * self.scale
        return np.flatnonzero((rounding > tol) & (self.scale > FAR_OUT * self.typical))

    def floor(self) -> float:
        """Return the gap below which float64 gradients are mostly rounding."""
        size = self.typical * self.size_of(self.variables.beta, self.scale)
        return FLOAT64_ROUNDOFF * (size + 4 * self._target_size)

    def settle(self) -> None:
        """Add the changes since the last call to each gradient's noise."""
        beta = self.variables.beta
        walk = self._walk + self.size_of(beta - self._settled, self.scale)
        self.noise += (_SAFETY * self.roundoff * walk) * self.scale
        self.noise += _SAFETY * math.sqrt(self.squared_rounding)
        self._walk = self.squared_rounding = 0.0
        self._settled[:] = beta

    def forget_steps(self) -> None:
        """Note that the gradient has been computed afresh from the coefficients."""
        self._walk = self.squared_rounding = 0.0
        self._settled[:] = 0

    def certify(self, negligible: float, caution: float = 16) -> None:
        """Make the gap exact, but for `negligible`.

        Before many gradients are recomputed, a few of them may lower the noise to `caution` times
        the largest error among them, and then some hundreds may lower it further.
        """
        self.settle()
        variables = self.variables
        noise = self.noise
        # Each round of probes: how many, the factor on their largest error, and the most narrowing.
        rounds = [(3 * _PROBES, caution, caution**2 / 2000), (32 * _PROBES, 4, 0.125)]
        safety = 4.0  # the least that the noise is beside any error that is found
        while len(doubtful := variables.could_set_gap(noise + self.lag, negligible)):
            n_probes, factor, least = rounds.pop(0) if rounds else (len(doubtful), 1, 1)
            noisy = doubtful[self.lag[doubtful] < 0.01 * noise[doubtful]]
            is_probe = len(noisy) > 3 * n_probes
            if is_probe:
                doubtful = noisy[scattered(len(noisy), n_probes)]
            elif len(doubtful) < _PROBES < variables.size:
                probes = scattered(variables.size, _PROBES)
                doubtful = np.union1d(doubtful, probes[noise[probes] > negligible])
            exact = self.exact_gradient(doubtful)
            errors = np.abs(exact - variables.gradient[doubtful]) - self.lag[doubtful]
            excess = float((errors / np.maximum(noise[doubtful], 1e-300)).max())
            variables.gradient[doubtful] = exact
            noise[doubtful] = self.lag[doubtful] = 0
            if excess * safety > 1:  # repeated samples, for one, make errors add up in step
                noise *= 2 * safety * excess
            elif is_probe:
                noise *= min(1, max(factor * excess, least))
                safety = min(safety, factor / 2)

    def exact_gradient(self, chosen: Indices) -> Floats:
        samples = self.problem.samples
        beta = self.variables.beta
        support = np.flatnonzero(beta)
        fitted = self.gram.product(samples[chosen], samples[support], beta[support], float32=False)
        return self.problem.target[chosen] - fitted


class Patience:
    """Notices when steps improve neither the objective nor the gap, `allowance` times in a row.

    That happens at the limit of float64, and with a "kernel" matrix that is not symmetric.
    """

    def __init__(self, variables: Variables, allowance: int) -> None:
        self.variables = variables
        self.allowance = allowance
        self._stride = 1 + allowance // 5  # calls for each look at the objective, which takes long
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
        self._idle += 1
        if self._idle % self._stride:
            return False
        beta = self.variables.beta
        gradient = self.variables.gradient
        if self._origin is None:
            self._origin = np.stack([beta, gradient])
            self._best_gain = 0.0
        first_beta, first_gradient = self._origin
        gain = (beta - first_beta) @ (gradient + first_gradient) / 2
        gain -= self.variables.epsilon * (np.abs(beta) - np.abs(first_beta)).sum()
        if gain > self._best_gain * (1 + 1e-6):
            self._best_gain = gain
            self._idle = 0
        return self._idle > self.allowance
