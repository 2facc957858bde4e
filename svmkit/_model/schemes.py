"""Multiclass schemes: which binary models there are, and what their margins say together.

Margins have shape (n_models, n_samples). The model of a pair of classes is positive for the first.
With only two classes, the one model is positive for the second, as in scikit-learn.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from svmkit._model import pairwise
from svmkit._model.packed import n_pairs, pair_index, pairs
from svmkit._typing import Floats, Indices, Mask, SchemeName

LEAST_PAIR_PROBABILITY = 1e-7  # LIBSVM's, so that no pair alone rules a class out
_LEAST_COUPLED = 1e-15  # the rounding of the solve, which could leave a probability below zero
_TINY = np.finfo(float).tiny


@dataclass(frozen=True)
class Scheme:
    """A scheme by name. Classes that are not `present` had no weight, and are never predicted."""

    name: SchemeName
    present: Mask
    #: The classes in a LIBSVM file's order. Tied votes go to the earlier class, and a margin of
    #: zero to the later. By default they ascend, except that two classes descend.
    tie_order: Indices | None = None

    @property
    def n_classes(self) -> int:
        return len(self.present)

    @property
    def is_pairwise(self) -> bool:
        return self.name != "ovr" or self.n_classes == 2

    @property
    def n_models(self) -> int:
        return n_pairs(self.n_classes) if self.is_pairwise else self.n_classes

    @cached_property
    def positive(self) -> Indices:
        """The class that each model is positive for."""
        if self.n_classes == 2:
            return np.array([1])
        return pairs(self.n_classes)[0] if self.is_pairwise else np.arange(self.n_classes)

    def side_totals(self, totals: Floats) -> tuple[Floats, Floats]:
        """Return the total on each model's positive and negative side, given the classes'."""
        if self.n_classes == 2:
            return totals[1:], totals[:1]
        if self.is_pairwise:
            return totals[self.positive], totals[pairs(self.n_classes)[1]]
        return totals, np.maximum(totals.sum() - totals, np.spacing(totals.sum()))

    def scores(self, margins: Floats) -> Floats:
        """Return one row per class. The highest wins, with ties in the votes broken."""
        if not self.is_pairwise:
            if self.present.all():
                return margins
            lowest = margins[self.present].min(axis=0)
            return np.where(self.present[:, None], margins, np.minimum(margins, lowest - 1))
        margins = np.ascontiguousarray(margins)
        sums = self._per_class(margins, -margins)
        if self.name == "ovo_margin":
            return sums
        # Within a third of a vote, the summed margins order classes without overturning a vote.
        scores = self._votes(margins >= 0) + sums / (3 * (np.abs(sums) + 1))
        if self.name == "dag":
            winners = self.walk(margins)
            samples = np.arange(margins.shape[1])
            behind = scores.argmax(axis=0) != winners
            scores[winners[behind], samples[behind]] = scores.max(axis=0)[behind] + 1e-3
        return scores

    def labels(self, margins: Floats, break_ties: bool = False) -> Indices:
        if self.n_classes == 2:
            return self._is_positive(margins)[0].astype(np.intp)
        if self.name == "dag":
            return self.walk(margins)
        if self.name == "ovo" and not break_ties:
            return self.best(self._votes(self._is_positive(margins)))
        return self.scores(margins).argmax(axis=0)

    def best(self, merits: Floats) -> Indices:
        """Return the class with the highest merit, given a row for each, or the first of those."""
        order = self.tie_order
        return merits.argmax(axis=0) if order is None else order[merits[order].argmax(axis=0)]

    def zero_is_positive(self) -> Mask:
        """Return the pairs of classes in which a margin of exactly zero counts as positive."""
        if self.tie_order is None:
            return np.zeros(self.n_models, bool)
        rank = self.tie_order.argsort()
        first, last = pairs(self.n_classes)
        return rank[last] > rank[first] if self.n_classes == 2 else rank[first] > rank[last]

    def _is_positive(self, margins: Floats) -> Mask:
        if self.tie_order is None:
            return margins > 0
        return np.where(self.zero_is_positive()[:, None], margins >= 0, margins > 0)

    def is_sure(self, margins: Floats, slack: Floats, break_ties: bool) -> Mask:
        """Return the samples whose label holds if each margin is off by up to its `slack`."""
        if self.n_classes == 2 or self.name in ("ovo", "dag"):
            above = margins > slack
            below = margins < -slack
            if self.n_classes == 2:
                return above[0] | below[0]
            beats_all = self._per_class(above, below).max(axis=0) == self.n_classes - 1
            return beats_all if break_ties else beats_all | (above | below).all(axis=0)
        runner_up, best = np.partition(self.scores(margins), -2, axis=0)[-2:]
        worst = (self._per_class(slack, slack) if self.is_pairwise else slack).max(axis=0)
        return best - runner_up > 2 * worst

    def walk(self, margins: Floats) -> Indices:
        """Let the first and last remaining class meet, and drop the loser, until one is left."""
        k = self.n_classes
        samples = np.arange(margins.shape[1])
        first = np.zeros_like(samples)
        last = np.full_like(samples, k - 1)
        for _ in range(k - 1):
            first_wins = margins[pair_index(first, last, k), samples] > 0
            last -= first_wins
            first += ~first_wins
        return first

    def probabilities(self, logits: Floats) -> Floats:
        """Return one row per class, from each model's log-odds for its positive side."""
        if self.n_classes == 2:
            return np.maximum(expit(np.concatenate([-logits, logits])), _TINY)
        k = int(np.count_nonzero(self.present))
        is_whole = k == self.n_classes
        if not is_whole:
            played = self.present
            if self.is_pairwise:
                first, last = pairs(self.n_classes)
                played = played[first] & played[last]
            logits = logits[played]
        if self.is_pairwise:
            coupled = pairwise.couple(expit(logits), k, LEAST_PAIR_PROBABILITY)
            shares = np.maximum(coupled, _LEAST_COUPLED)
        else:
            shares = np.maximum(expit(logits), _TINY)
        shares /= np.add.reduce(shares)
        if is_whole:
            return shares
        out = np.zeros((self.n_classes, logits.shape[1]))
        out[self.present] = shares
        return out

    def _votes(self, first_wins: Mask) -> np.ndarray:
        return pairwise.votes(np.ascontiguousarray(first_wins).view(np.uint8), self.n_classes)

    def _per_class(self, for_first: np.ndarray, for_second: np.ndarray) -> Floats:
        first = np.ascontiguousarray(for_first)
        second = np.ascontiguousarray(for_second)
        if first.dtype == bool:
            first = first.view(np.uint8)
            second = second.view(np.uint8)
        return pairwise.per_class(first, second, *pairs(self.n_classes), self.n_classes)


@dataclass(frozen=True)
class Multilabel(Scheme):
    """A model for each label, which decides alone. A sample may have any number of labels."""

    @classmethod
    def of(cls, n_labels: int) -> Multilabel:
        return cls("ovr", np.ones(n_labels, bool))

    @property
    def is_pairwise(self) -> bool:
        return False

    def probabilities(self, logits: Floats) -> Floats:
        return expit(logits)
