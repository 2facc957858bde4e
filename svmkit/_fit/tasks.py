"""A scheme's binary problems, for solvers that take their rows in any order."""

from __future__ import annotations

import numpy as np

from svmkit._model.schemes import Scheme
from svmkit._typing import Floats, Indices


class BinaryTasks:
    """The machines that have rows on both sides. A class without weight loses everywhere."""

    def __init__(self, scheme: Scheme, members: list[Indices]) -> None:
        self.scheme = scheme
        self.members = members
        #: Of all the scheme's machines; zero for those that are to be fitted.
        self.intercept = np.zeros(scheme.n_machines)
        is_real = np.ones(scheme.n_machines, bool)
        for machine in range(0 if scheme.present.all() else scheme.n_machines):
            positive, negative = (len(side) > 0 for side in scheme.sides(machine, members))
            self.intercept[machine] = positive - negative
            is_real[machine] = positive and negative
        self.machines = np.flatnonzero(is_real)

    def spread(self, values: Floats) -> Floats:
        """Return a line for each machine, given one for each task; the others are zero."""
        out = np.zeros((self.scheme.n_machines, *values.shape[1:]))
        out[self.machines] = values
        return out

    def __len__(self) -> int:
        return len(self.machines)

    def __getitem__(self, task: int) -> tuple[Indices, Floats]:
        """Return the task's rows, ascending, and +1 or -1 for each."""
        positive, negative = self.scheme.sides(int(self.machines[task]), self.members)
        rows = np.concatenate([positive, negative])
        order = np.argsort(rows, kind="stable")
        return rows[order], np.where(order < len(positive), 1.0, -1.0)
