"""The state of a stochastic fit, carried from one batch of samples to the next."""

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

# Between two looks at Ctrl-C.
_OPERATIONS_PER_CALL = 5e7
# Samples in a run that is read in order, and runs side by side: few enough to stay in cache.
_RUN_SAMPLES = 16
_RUNS_AT_ONCE = 64


def shuffled(n_samples: int, random: np.random.Generator) -> Indices:
    """Return a random order that reads memory in short runs, many of them side by side.

    Successive steps still come from unrelated parts, even of samples sorted by class.
    """
    run = min(_RUN_SAMPLES, n_samples // (16 * _RUNS_AT_ONCE) + 1)
    groups = math.ceil(n_samples / (run * _RUNS_AT_ONCE))
    starts = run * random.permutation(groups * _RUNS_AT_ONCE).reshape(groups, 1, _RUNS_AT_ONCE)
    order = (starts + np.arange(run)[:, None]).ravel()
    return order[order < n_samples]


class Batch(NamedTuple):
    """The arrays have the shape (n_samples,)."""

    design: Design
    positive_in: Indices  # the binary model in which each sample is positive, or -1
    own_weights: Floats  # the sample weights in that model
    other_weights: Floats  # in the others


@dataclass
class Stream:
    """The weights are (n_models, n_features + 1), with the intercept last, for uncentred samples.

    Stored models hold these fields by name.
    """

    current: Floats
    average: Floats
    mean: Floats  # (n_features,)
    steps: int = 0
    n_rows: int = 0  # the samples admitted so far
    weight: float = 0.0  # the sum of their sample weights
    squares: float = 0.0  # and of their squared norms

    @classmethod
    def empty(cls, n_models: int, n_features: int) -> Stream:
        shape = n_models, n_features + 1
        return cls(np.zeros(shape), np.zeros(shape), np.zeros(n_features))

    def admit(
        self, X: Matrix, samples: Indices, sample_weight: Floats, centred: bool, workers: Workers
    ) -> Design:
        """Count X[samples] as new, with weights (len(samples),), and return them as a design."""
        self.n_rows = self.n_rows + len(samples)
        self.weight = self.weight + float(sample_weight.sum())
        design = checked_design(X, samples, 0, workers, None)
        if centred and not sparse.issparse(X):
            total = design.combination(np.ones((1, len(samples))))[0]
            self.mean = self.mean + (total - len(samples) * self.mean) / self.n_rows
            design = Design.of(X, samples, 0, workers, self.mean)
        self.squares += float(design.squared_norms().sum())
        return design

    def learn(self, batch: Batch, order: Indices, C: float, has_intercept: bool) -> None:
        """Take a step for each sample in `order`, towards the optimum for all admitted so far."""
        design = batch.design
        mean_weight = self.weight / self.n_rows
        own = batch.own_weights / mean_weight
        other = batch.other_weights / mean_weight
        penalty = 1 / (C * self.weight)
        mean_square = self.squares / self.n_rows or 1.0
        current = self._moved(self.current, design, 1)
        average = self._moved(self.average, design, 1)
        per_call = max(64, int(_OPERATIONS_PER_CALL / (design.per_row * len(self.current))))
        for first in range(0, len(order), per_call):
            design.workers.check()
            samples = order[first : first + per_call]
            take_steps(
                design.held,
                samples,
                batch.positive_in,
                own,
                other,
                penalty,
                mean_square,
                has_intercept,
                self.steps,
                current,
                average,
            )
            self.steps += len(samples)
        self.current = self._moved(current, design, -1)
        self.average = self._moved(average, design, -1)

    def assess(self, batch: Batch) -> tuple[float, float]:
        """Return the average's mean hinge loss, and the share of the weight that it gets wrong."""
        model = self._moved(self.average, batch.design, 1)
        z = batch.design.times(np.ascontiguousarray(model[:, :-1])) + model[:, -1:]
        loss, errors = losses_and_errors(
            z, batch.positive_in, batch.own_weights, batch.other_weights
        )
        total = float(batch.own_weights.sum())
        return loss / total, errors / total

    @staticmethod
    def _moved(model: Floats, design: Design, sign: int) -> Floats:
        """Return a copy for samples measured from the design's centre, or back again."""
        model = model.copy()
        if design.centre is not None:
            model[:, -1] += sign * (model[:, :-1] @ design.centre)
        return model
