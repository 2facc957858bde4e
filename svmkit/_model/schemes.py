"""Multiclass schemes: which binary machines there are, and what their margins say together.

Margins have one line per machine and one column per row of data. The machine of the pair (i, j),
with i < j, is positive for class i; pairs are ordered (0, 1), (0, 2), ..., (1, 2), ...
With only two classes, the one machine is positive for the second, as in scikit-learn.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from svmkit._typing import Floats, Indices, Mask

SCHEMES = ("ovo", "ovr", "dag", "ovo_margin")
_LEAST_PAIR_PROBABILITY = 1e-7  # LIBSVM's, so that no pair alone rules a class out


def pair_index(first: Indices, last: Indices, n_classes: int) -> Indices:
    """Return the machines of the pairs (first, last), where first < last."""
    return first * (2 * n_classes - first - 3) // 2 + last - 1


def pair_runs(n_classes: int) -> Iterator[tuple[int, slice]]:
    """Yield each class but the last, with the machines that pair it with the later classes."""
    start = 0
    for first in range(n_classes - 1):
        stop = start + n_classes - 1 - first
        yield first, slice(start, stop)
        start = stop


@dataclass(frozen=True)
class Scheme:
    """A scheme by name. Classes that are not `present` had no weight, and are never predicted."""

    name: str
    present: Mask
    tie_order: Indices | None = None  # tied votes go to the first of these; by default, ascending

    @property
    def n_classes(self) -> int:
        return len(self.present)

    @property
    def is_pairwise(self) -> bool:
        return self.name != "ovr" or self.n_classes == 2

    @property
    def n_machines(self) -> int:
        k = self.n_classes
        return k * (k - 1) // 2 if self.is_pairwise else k

    @cached_property
    def _pairs(self) -> tuple[Indices, ...]:
        return np.triu_indices(self.n_classes, 1)

    def sides(self, machine: int, members: list[Indices]) -> tuple[Indices, Indices]:
        """Return a machine's positive rows and its negative rows, given those of each class."""
        if self.n_classes == 2:
            return members[1], members[0]
        if self.is_pairwise:
            return members[self._pairs[0][machine]], members[self._pairs[1][machine]]
        return members[machine], np.concatenate(members[:machine] + members[machine + 1 :])

    def scores(self, margins: Floats) -> Floats:
        """Return one line per class. The highest wins, with ties in the votes broken."""
        if not self.is_pairwise:
            lowest = margins[self.present].min(axis=0)
            return np.where(self.present[:, None], margins, np.minimum(margins, lowest - 1))
        sums = self._per_class(margins, -margins)
        if self.name == "ovo_margin":
            return sums
        # Within a third of a vote, the summed margins order classes without overturning a vote.
        scores = self._per_class(margins >= 0, margins < 0) + sums / (3 * (np.abs(sums) + 1))
        if self.name == "dag":
            winners, rows = self.walk(margins), np.arange(margins.shape[1])
            behind = scores.argmax(axis=0) != winners
            scores[winners[behind], rows[behind]] = scores.max(axis=0)[behind] + 1e-3
        return scores

    def labels(self, margins: Floats, break_ties: bool = False) -> Indices:
        if self.n_classes == 2:
            return (margins[0] > 0).astype(np.intp)
        if self.name == "dag":
            return self.walk(margins)
        if self.name == "ovo" and not break_ties:
            votes, order = self._per_class(margins > 0, margins <= 0), self.tie_order
            return votes.argmax(axis=0) if order is None else order[votes[order].argmax(axis=0)]
        return self.scores(margins).argmax(axis=0)

    def is_sure(self, margins: Floats, slack: Floats, break_ties: bool) -> Mask:
        """Return the rows whose label holds if each margin is off by up to its `slack`."""
        if self.n_classes == 2 or self.name in ("ovo", "dag"):
            above, below = margins > slack, margins < -slack
            if self.n_classes == 2:
                return above[0] | below[0]
            beats_all = self._per_class(above, below).max(axis=0) == self.n_classes - 1
            return beats_all if break_ties else beats_all | (above | below).all(axis=0)
        runner_up, best = np.partition(self.scores(margins), -2, axis=0)[-2:]
        worst = (self._per_class(slack, slack) if self.is_pairwise else slack).max(axis=0)
        return best - runner_up > 2 * worst

    def walk(self, margins: Floats) -> Indices:
        """Let the first and last remaining class meet, and drop the loser, until one is left."""
        k, rows = self.n_classes, np.arange(margins.shape[1])
        first, last = np.zeros_like(rows), np.full_like(rows, k - 1)
        for _ in range(k - 1):
            first_wins = margins[pair_index(first, last, k), rows] > 0
            last -= first_wins
            first += ~first_wins
        return first

    def probabilities(self, logits: Floats) -> Floats:
        """Return one line per class, from each machine's log-odds for its positive side."""
        tiny = np.finfo(float).tiny
        if self.n_classes == 2:
            return np.maximum(expit(np.concatenate([-logits, logits])), tiny)
        out = np.zeros((self.n_classes, logits.shape[1]))
        if self.is_pairwise:
            first, second = self._pairs
            played = self.present[first] & self.present[second]
            out[self.present] = _couple(expit(logits[played]), int(self.present.sum()))
        else:
            out[self.present] = np.maximum(expit(logits[self.present]), tiny)
        return out / out.sum(axis=0)

    def _per_class(self, for_first: np.ndarray, for_second: np.ndarray) -> Floats:
        totals = np.zeros((self.n_classes, for_first.shape[1]))
        for first, run in pair_runs(self.n_classes):
            totals[first] += for_first[run].sum(axis=0)
            totals[first + 1 :] += for_second[run]
        return totals


def _couple(pairwise: Floats, k: int) -> Floats:
    """Minimise the sum of (r_ji p_i - r_ij p_j)^2: method 2 of Wu, Lin and Weng (2004).

    The result is not normalised.
    """
    wins = np.clip(pairwise.T, _LEAST_PAIR_PROBABILITY, 1 - _LEAST_PAIR_PROBABILITY)
    first, second = np.triu_indices(k, 1)
    r = np.zeros((len(wins), k, k))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # Adding 1 to every entry is constant where the p sum to 1, and makes the matrix definite.
    system = 1 - r * r.transpose(0, 2, 1)
    system[:, np.arange(k), np.arange(k)] += np.einsum("nij,nij->nj", r, r)
    solved = np.linalg.solve(system, np.ones((len(wins), k, 1)))[:, :, 0]
    return np.maximum(solved.T, 1e-15)
