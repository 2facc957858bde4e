"""The elastic-net penalty, which includes L2 and L1."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmkit._typing import Floats


@dataclass(frozen=True)
class Penalty:
    """l1 * sum|w| + l2 * |w|^2 / 2, on each output's first `size` weights. The rest are free."""

    l1: float
    l2: float
    size: int

    def value(self, w: Floats) -> float:
        w = w[:, : self.size]
        return float((self.l1 and self.l1 * np.abs(w).sum()) + self.l2 / 2 * np.vdot(w, w))

    def curvature(self, width: int) -> Floats:
        return np.where(np.arange(width) < self.size, self.l2, 0.0)

    def conjugate(self, pull: Floats, w: Floats, unit: float) -> tuple[float, float]:
        """Return a scale s, and the most that s * pull . w - penalty(w) can be.

        Without an L2 part that is finite only once `pull` is scaled to within `l1`. A free weight
        is taken to have its optimum within ten times its size, plus `unit`, of where it is in `w`.
        """
        free, pull = pull[:, self.size :], pull[:, : self.size]
        at = w[:, self.size :]
        drift = float(np.vdot(free, at) + 10 * np.vdot(np.abs(free), np.abs(at) + unit))
        if not self.l2:
            scale = self.l1 / max(self.l1, float(np.abs(pull).max()))
            return scale, scale * drift
        excess = np.maximum(np.abs(pull) - self.l1, 0) if self.l1 else pull
        return 1, float(np.vdot(excess, excess)) / (2 * self.l2) + drift
