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

    def gap(self, w: Floats, pull: Floats) -> tuple[float, float]:
        """Return a factor for the duals, and the penalty's part of the duality gap with those.

        Without an L2 part, the gap is finite only once `pull` is scaled to within `l1`.
        """
        w = w[:, : self.size]
        pull = pull[:, : self.size]
        if not self.l2:
            factor = self.l1 / max(self.l1, float(np.abs(pull).max()))
            return factor, float(np.vdot(np.abs(w), self.l1 - factor * pull * np.sign(w)))
        gap = 0.0
        if self.l1:
            absorbed = np.clip(pull, -self.l1, self.l1)
            gap = float(np.vdot(np.abs(w), self.l1 - absorbed * np.sign(w)))
            pull = pull - absorbed
        gradient = self.l2 * w - pull
        return 1, gap + float(np.vdot(gradient, gradient)) / (2 * self.l2)

    def free_gap(self, w: Floats, pull: Floats, unit: float) -> float:
        """Return the free weights' part of the duality gap.

        Each is taken to have its optimum within ten times its size, plus `unit`, of where it is.
        """
        if self.size == w.shape[1]:
            return 0.0
        return 10 * float(np.vdot(np.abs(pull[:, self.size :]), np.abs(w[:, self.size :]) + unit))
