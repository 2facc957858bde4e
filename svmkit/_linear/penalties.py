"""Convex penalties that are a sum over the weights, one class each.

A penalty is `l1 * sum|w|` plus a differentiable *smooth part*, and its `traits` tell the plan which
routes can take it. It sees only the penalised weights: every array here has the shape
(n_outputs, n_penalised).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._plan.linear import Trait
from svmkit._typing import Floats


class PenaltyGap(NamedTuple):
    gap: float  # the penalty's part of the duality gap, once the duals are scaled
    dual_scale: float = 1  # which brings them to where the penalty's conjugate is finite


class Slope(NamedTuple):
    """The smooth part's derivative along a step."""

    initial: float
    increase: Callable[[float], float]  # over the initial one, by the share of the step taken


class Penalty(ABC):
    traits: Trait
    l1: float = 0.0  # the slope on either side of zero

    @abstractmethod
    def value(self, w: Floats) -> float:
        """Return the whole penalty."""

    @abstractmethod
    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        """Return value(w) + conjugate(correlation) - w . correlation, without cancellation."""

    @abstractmethod
    def gradient(self, w: Floats) -> Floats:
        """Return the smooth part's first derivatives."""

    @abstractmethod
    def curvature(self, w: Floats) -> Floats | float:
        """Return the smooth part's second derivatives, in any shape that broadcasts to w's."""

    def slope(self, w: Floats, step: Floats) -> Slope:
        """A quadratic can do without the pass over the weights at each trial of a line search."""
        initial = self.gradient(w)
        return Slope(
            float(np.vdot(initial, step)),
            lambda size: float(np.vdot(self.gradient(w + size * step) - initial, step)),
        )


class L2(Penalty):
    """|w|^2 / 2."""

    traits = Trait.SQUARED_NORM_PENALTY | Trait.SMOOTH_PENALTY

    def value(self, w: Floats) -> float:
        return float(np.vdot(w, w)) / 2

    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        return PenaltyGap(self.value(w - correlation))

    def gradient(self, w: Floats) -> Floats:
        return w

    def curvature(self, w: Floats) -> float:
        return 1.0

    def slope(self, w: Floats, step: Floats) -> Slope:
        return _quadratic_slope(1.0, w, step)


class L1(Penalty):
    """sum|w|."""

    traits = Trait.L1_PLUS_SMOOTH_PENALTY
    l1 = 1.0

    def value(self, w: Floats) -> float:
        return float(np.abs(w).sum())

    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        scale = 1 / max(1.0, float(np.abs(correlation).max()))
        return PenaltyGap(float(np.vdot(np.abs(w), 1 - scale * correlation * np.sign(w))), scale)

    def gradient(self, w: Floats) -> Floats:
        return np.zeros_like(w)

    def curvature(self, w: Floats) -> float:
        return 0.0

    def slope(self, w: Floats, step: Floats) -> Slope:
        return Slope(0.0, lambda size: 0.0)


class ElasticNet(Penalty):
    """l1_ratio * sum|w| + (1 - l1_ratio) * |w|^2 / 2, for a ratio from 0 to 1."""

    def __init__(self, l1_ratio: float) -> None:
        self.l1 = l1_ratio
        self.l2 = 1 - l1_ratio
        self.traits = L1.traits if l1_ratio else L2.traits

    def value(self, w: Floats) -> float:
        return float(self.l1 * np.abs(w).sum() + self.l2 / 2 * np.vdot(w, w))

    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        if not self.l2:
            return L1().gap(w, correlation)
        subgradient = np.clip(correlation, -self.l1, self.l1)
        l1_gap = float(np.vdot(np.abs(w), self.l1 - subgradient * np.sign(w)))
        residual = self.l2 * w - (correlation - subgradient)
        return PenaltyGap(l1_gap + float(np.vdot(residual, residual)) / (2 * self.l2))

    def gradient(self, w: Floats) -> Floats:
        return self.l2 * w

    def curvature(self, w: Floats) -> float:
        return self.l2

    def slope(self, w: Floats, step: Floats) -> Slope:
        return _quadratic_slope(self.l2, w, step)


class SupportFeatures(Penalty):
    """mu * |w| up to |w| = mu, and (mu^2 + w^2) / 2 beyond, where mu is the `selectivity`."""

    traits = L1.traits

    def __init__(self, selectivity: float) -> None:
        self.l1 = selectivity

    def value(self, w: Floats) -> float:
        excess = self.gradient(w)
        return float(self.l1 * np.abs(w).sum() + np.vdot(excess, excess) / 2)

    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        """The conjugate is max(0, correlation^2 - mu^2) / 2."""
        size = np.abs(w)
        own = np.maximum(size, self.l1)
        dual = np.maximum(np.abs(correlation), self.l1)
        misaligned = np.vdot(size, dual - correlation * np.sign(w))
        return PenaltyGap(float(misaligned + np.vdot(dual - own, (dual + own) / 2 - size)))

    def gradient(self, w: Floats) -> Floats:
        return w - np.clip(w, -self.l1, self.l1)

    def curvature(self, w: Floats) -> Floats:
        return (np.abs(w) > self.l1).astype(float)


class WeightedL2(Penalty):
    """sum(w^2 / variance) / 2, with a variance for each weight."""

    traits = Trait.SMOOTH_PENALTY

    def __init__(self, variance: Floats) -> None:
        self.variance = variance

    def value(self, w: Floats) -> float:
        return float(np.vdot(w, w / self.variance)) / 2

    def gap(self, w: Floats, correlation: Floats) -> PenaltyGap:
        return PenaltyGap(self.value(w - self.variance * correlation))

    def gradient(self, w: Floats) -> Floats:
        return w / self.variance

    def curvature(self, w: Floats) -> Floats:
        return 1 / self.variance

    def slope(self, w: Floats, step: Floats) -> Slope:
        growth = 2 * self.value(step)
        return Slope(float(np.vdot(self.gradient(w), step)), lambda size: size * growth)


def _quadratic_slope(curvature: float, w: Floats, step: Floats) -> Slope:
    growth = curvature * float(np.vdot(step, step))
    return Slope(curvature * float(np.vdot(w, step)), lambda size: size * growth)
