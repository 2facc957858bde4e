"""How a solver reports on its way, and how it ended."""

from enum import IntEnum
from typing import Protocol


class Status(IntEnum):
    CONVERGED = 0
    STEP_LIMIT = 1
    TIME_LIMIT = 2
    STALLED = 3
    # Converged, but on a neighbouring problem that the caller chose in place of the given one.
    BOX_REDUCED = 4
    NU_RAISED = 5
    NO_DIRECTION = 6  # the optimum is w = 0
    UNSOLVED = 7  # not begun, or left to a more careful solver


class Monitor(Protocol):
    def report(self, gap: float, goal: float, steps: int) -> bool:
        """Take note of progress, and return whether time is up. May raise to end the fit."""

    def is_overdue(self) -> bool:
        """Whether time has been up for so long that even a first step must end."""

    def preliminary(self) -> Monitor:
        """Return the monitor for a rough first solve, whose gap is not this problem's."""
