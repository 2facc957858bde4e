"""Chooses the next working set."""

import numpy as np

from svmkit._qp.variables import Variables
from svmkit._typing import Indices


def choose_working_set(variables: Variables, size: int, previous: Indices) -> Indices:
    """Return the worst violators from both ends, and those of `previous` that are still free."""
    urgency = variables.urgency()
    free = previous[urgency[0, previous] == -urgency[1, previous]]
    if len(free) > size // 2:
        free = free[np.arange(size // 2) * len(free) // (size // 2)]
    chosen = np.zeros(variables.size, bool)
    chosen[free] = True
    urgency[:, free] = -np.inf
    ends = [
        (start, gains[start:stop])
        for start, stop in ((0, variables.split), (variables.split, variables.size))
        if stop > start
        for gains in urgency
    ]
    room = size - len(free)
    for index, (start, gains) in enumerate(ends):
        best = np.flatnonzero(gains > -np.inf)
        surplus = len(best) - room // (len(ends) - index)
        if surplus > 0:
            best = best[np.argpartition(gains[best], surplus)[surplus:]]
        best = best[~chosen[start + best]]
        chosen[start + best] = True
        room -= len(best)
    return np.flatnonzero(chosen)
