"""The machines of a fit, as plain arrays."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from svmkit._fit.formulations import Machine
from svmkit._typing import Floats, Indices

#: Where a machine's coefficients lie among those of all: their line or lines, and their rows.
Place: TypeAlias = tuple[int | Indices, Indices]


class Trained:
    """The machines of a fit: their coefficients over all rows, packed as in `Expansion`."""

    def __init__(self, n_machines: int, n_lines: int, n_rows: int) -> None:
        self.coef = np.zeros((n_lines, n_rows))
        self.intercept, self.gap, self.objective = (np.zeros(n_machines) for _ in range(3))
        self.sigmoid = np.zeros((2, n_machines))
        self.steps = np.zeros(n_machines, np.int64)
        self.status = np.zeros(n_machines, np.int8)
        self.is_done = np.zeros(n_machines, bool)
        self.weights: dict[int, Floats] = {}  # of the linear machines that came with their own

    def record(self, index: int, place: Place, machine: Machine) -> None:
        self.coef[place] = machine.coef
        self.intercept[index] = machine.intercept
        self.gap[index] = machine.gap
        self.objective[index] = machine.objective
        self.sigmoid[:, index] = machine.sigmoid
        self.steps[index] = machine.steps
        self.status[index] = machine.status
        self.is_done[index] = True
        if machine.weights is not None:
            self.weights[index] = machine.weights
