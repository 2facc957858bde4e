"""`Scheme` as ONNX nodes. Samples come first here, and a label is a column of indices."""

from dataclasses import dataclass

import numpy as np

from svmkit._model.packed import pair_index, pairs
from svmkit._model.schemes import LEAST_PAIR_PROBABILITY, Multilabel, Scheme
from svmkit.onnx._graph import TINY, Graph


@dataclass(frozen=True)
class SchemeNodes:
    g: Graph
    scheme: Scheme

    def scores(self, margins: str) -> str:
        g = self.g
        scheme = self.scheme
        if not scheme.is_pairwise:
            if scheme.present.all():
                return margins
            lowest = g("Neg", g.max(g("Neg", g.take(margins, np.flatnonzero(scheme.present)))))
            ceiling = g("Add", lowest, np.where(scheme.present, np.inf, -1.0))
            return g("Min", margins, ceiling)
        sums = self._per_class(margins, g("Neg", margins))
        if scheme.name == "ovo_margin":
            return sums
        share = g("Div", sums, g("Mul", g("Add", g("Abs", sums), 1.0), 3.0))
        scores = g("Add", self._votes(g("Not", g("Less", margins, 0.0))), share)
        if scheme.name != "dag":
            return scores
        winner = self._walk(margins)
        behind = g("Not", g("Equal", g.argmax(scores), winner))
        raised = g.doubles(g("And", behind, g("Equal", winner, np.arange(scheme.n_classes))))
        lift = g("Sub", g("Add", g.max(scores), 1e-3), scores)
        return g("Add", scores, g("Mul", raised, lift))

    def best(self, merits: str) -> str:
        g = self.g
        order = self.scheme.tie_order
        return (
            g.argmax(merits)
            if order is None
            else g.take(order, g.argmax(g.take(merits, order)), axis=0)
        )

    def labels(self, margins: str, break_ties: bool) -> str:
        g = self.g
        if self.scheme.n_classes == 2:
            return g.integers(self._is_positive(margins))
        if self.scheme.name == "dag":
            return self._walk(margins)
        if self.scheme.name == "ovo" and not break_ties:
            return self.best(self._votes(self._is_positive(margins)))
        return g.argmax(self.scores(margins))

    def probabilities(self, logits: str) -> str:
        g = self.g
        present = self.scheme.present
        if isinstance(self.scheme, Multilabel):
            return self._expit(logits)
        if len(present) == 2:
            return g("Max", self._expit(g("Concat", g("Neg", logits), logits, axis=1)), TINY)
        if self.scheme.is_pairwise:
            first, last = pairs(len(present))
            played = np.flatnonzero(present[first] & present[last])
            shares = self._couple(self._expit(g.take(logits, played)), int(present.sum()))
        else:
            shares = g("Max", self._expit(g.take(logits, np.flatnonzero(present))), TINY)
        shares = g("Div", shares, g.sum(shares))
        return g("Mul", g.take(shares, np.cumsum(present) - 1), present.astype(float))

    def _is_positive(self, margins: str) -> str:
        g = self.g
        zero_counts = g("Greater", self.scheme.zero_is_positive().astype(float), 0.0)
        is_zero = g("Equal", margins, 0.0)
        return g("Or", g("Greater", margins, 0.0), g("And", is_zero, zero_counts))

    def _expit(self, logits: str) -> str:
        # onnxruntime's Sigmoid is exact near 1 only, and small probabilities need their digits.
        g = self.g
        return g("Div", 1.0, g("Add", g("Exp", g("Neg", logits)), 1.0))

    def _votes(self, first_wins: str) -> str:
        wins = self.g.doubles(first_wins)
        return self._per_class(wins, self.g("Sub", 1.0, wins))

    def _per_class(self, for_first: str, for_second: str) -> str:
        table = self._table(for_first, for_second, self.scheme.n_classes)
        return self.g.sum(table, axis=2, keep=False)

    def _table(self, for_first: str, for_second: str, k: int) -> str:
        """Return, by sample, what each class gets against each other, and 0 against itself."""
        g = self.g
        first, last = pairs(k)
        indices = np.zeros((k, k), int)
        indices[first, last], indices[last, first] = np.arange(2 * len(first)).reshape(2, -1)
        return g("Mul", g.take(g("Concat", for_first, for_second, axis=1), indices), 1 - np.eye(k))

    def _walk(self, margins: str) -> str:
        g = self.g
        k = self.scheme.n_classes
        wins = g.integers(g("Greater", margins, 0.0))
        first = g("Mul", g.take(wins, [0]), 0)
        for gap in range(k - 1, 0, -1):
            models = pair_index(np.arange(k - gap), np.arange(gap, k), k)
            first = g("Sub", g("Add", first, 1), g.pick(g.take(wins, models), first))
        return first

    def _couple(self, wins: str, k: int) -> str:
        """Solve the system of `pairwise.couple`. It is definite, so it needs no pivoting."""
        g = self.g
        unit = np.eye(k)
        wins = g("Clip", wins, LEAST_PAIR_PROBABILITY, 1 - LEAST_PAIR_PROBABILITY)
        r = self._table(wins, g("Sub", 1.0, wins), k)
        system = g("Sub", 1.0, g("Mul", r, g("Transpose", r, perm=[0, 2, 1])))
        system = g("Add", system, g("Mul", g.sum(g("Mul", r, r)), unit))
        system = g("Pad", system, [0, 0, 0, 0, 0, 1], 1.0)  # the right-hand side
        for i in range(k):
            row = g.take(system, [i])
            row = g("Div", row, g.take(row, [i], axis=2))
            factors = g("Sub", g.take(system, [i], axis=2), unit[:, [i]])
            system = g("Sub", system, g("Mul", factors, row))
        return g("Max", g.take(system, k, axis=2), 1e-15)
