"""The state of a stochastic fit, carried from one batch of rows to the next."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.design import Design
from svmkit._fit.linear import checked_design
from svmkit._linear.stochastic import losses_and_errors, take_steps
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix

_OPERATIONS_PER_CALL = 5e7
_RUN_ROWS = 16
_RUNS_AT_ONCE = 64


def shuffled(n_rows: int, random: np.random.Generator) -> Indices:
    """Return a random order that reads memory in short runs, many of them side by side.

    Successive steps still come from unrelated places, even in rows sorted by class.
    """
    run = min(_RUN_ROWS, n_rows // (16 * _RUNS_AT_ONCE) + 1)
    groups = math.ceil(n_rows / (run * _RUNS_AT_ONCE))
    starts = run * random.permutation(groups * _RUNS_AT_ONCE).reshape(groups, 1, _RUNS_AT_ONCE)
    order = (starts + np.arange(run)[:, None]).ravel()
    return order[order < n_rows]


class Batch(NamedTuple):
    design: Design
    owners: Indices  # the machine for which each row is positive, or -1
    own_weights: Floats  # in that machine
    other_weights: Floats  # in the others


@dataclass
class Stream:
    """Weights have a line per machine, with the intercept last, for rows as the caller has them."""

    current: Floats
    average: Floats
    mean: Floats
    steps: int = 0
    n_rows: int = 0
    weight: float = 0.0
    squares: float = 0.0

    @classmethod
    def empty(cls, n_machines: int, n_features: int) -> Stream:
        shape = n_machines, n_features + 1
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(n_features))

    def admit(
        self, X: Matrix, rows: Indices, weights: Floats, centred: bool, workers: Workers
    ) -> Design:
        """Count X[rows] as new rows, and return them as a design."""
        self.n_rows = self.n_rows + len(rows)
        self.weight = self.weight + float(weights.sum())
        design = checked_design(X, rows, 0, workers, None)
        if centred and not sparse.issparse(X):
            total = design.combination(np.ones((1, len(rows))))[0]
            self.mean = self.mean + (total - len(rows) * self.mean) / self.n_rows
            design = Design.of(X, rows, 0, workers, self.mean)
        self.squares += float(design.squared_norms().sum())
        return design

    def learn(self, batch: Batch, order: Indices, C: float, has_intercept: bool) -> None:
        """Take a step for each row in `order`, towards the optimum for all rows admitted so far."""
        design = batch.design
        mean_weight = self.weight / self.n_rows
        own = batch.own_weights / mean_weight
        other = batch.other_weights / mean_weight
        schedule = 1 / (C * self.weight), self.squares / self.n_rows or 1.0
        models = self._moved(self.current, design, 1), self._moved(self.average, design, 1)
        per_call = max(64, int(_OPERATIONS_PER_CALL / (design.per_row * len(self.current))))
        for first in range(0, len(order), per_call):
            design.workers.check()
            rows = order[first : first + per_call]
            take_steps(
                design.held,
                rows,
                batch.owners,
                own,
                other,
                *schedule,
                has_intercept,
                self.steps,
                *models,
            )
            self.steps += len(rows)
        self.current, self.average = (self._moved(model, design, -1) for model in models)

    def assess(self, batch: Batch) -> tuple[float, float]:
        """Return the average's mean hinge loss, and the share of the weight that it gets wrong."""
        model = self._moved(self.average, batch.design, 1)
        z = batch.design.times(np.ascontiguousarray(model[:, :-1])) + model[:, -1:]
        loss, errors = losses_and_errors(z, batch.owners, batch.own_weights, batch.other_weights)
        total = float(batch.own_weights.sum())
        return loss / total, errors / total

    @staticmethod
    def _moved(model: Floats, design: Design, sign: int) -> Floats:
        """Return a copy for rows measured from the design's centre, or back again."""
        model = model.copy()
        if design.centre is not None:
            model[:, -1] += sign * (model[:, :-1] @ design.centre)
        return model
