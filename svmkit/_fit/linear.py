"""Fits linear machines to one matrix, in the caller's terms: coef and intercept."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from svmkit._data.design import Design
from svmkit._data.layout import densified_if_cheap
from svmkit._fit.limits import check_weights_fit
from svmkit._fit.progress import Progress
from svmkit._linear.losses import Loss
from svmkit._linear.penalty import Penalty
from svmkit._linear.problem import GRACE_SECONDS, LinearProblem
from svmkit._linear.solver import solve
from svmkit._monitor import Status
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Matrix

# what a solve needs, and what solves may share
_BYTES_PER_ROW = 160
_SPARE_BYTES = 256 << 20
_PARALLEL_FROM_OPERATIONS = 5e4


class LinearMachines(NamedTuple):
    coef: Floats
    intercept: Floats
    gap: Floats
    iterations: Indices
    status: Indices


def checked_design(
    X: Matrix, rows: Indices, bias: float, workers: Workers, centre: Floats | None
) -> Design:
    """Return `Design.of`, unless squaring the rows twice over would overflow."""
    design = Design.of(X, rows, bias, workers, centre)
    if not design.squared_norms().max() < 1e140:
        raise ValueError("The squares of X overflow float64. Scale the features.")
    return design


def weights_for(design: Design, coef: Floats, intercept: Floats) -> Floats:
    """Return machines as weights on the design's own columns."""
    if not design.features.bias:
        return np.array(coef, order="C")
    intercept = intercept + (0 if design.centre is None else coef @ design.centre)
    return np.ascontiguousarray(np.column_stack([coef, intercept / design.features.bias]))


@dataclass
class LinearTrainer:
    l1_ratio: float
    #: 0 for no intercept, and infinite for a free one. Otherwise it is the weight of a constant
    #: feature of this value, penalised like the others.
    intercept_scaling: float
    tol: float
    max_iter: int
    progress: Progress

    def fit(
        self,
        X: Matrix,
        rows: Indices,
        losses: Sequence[Callable[[], Loss]],
        start: tuple[Floats, Floats] | None,
    ) -> LinearMachines:
        """Fit one problem on X[rows] for each loss, which is made only when its turn comes."""
        check_weights_fit(len(losses), X.shape[1])
        X = densified_if_cheap(X)
        is_free = math.isinf(self.intercept_scaling)
        centre = Design.centre_of(X, rows) if is_free else None
        bias = 1.0 if is_free else self.intercept_scaling
        design = checked_design(X, rows, bias, self.progress.workers, centre)
        self.progress.n_tasks = len(losses)
        # Several losses are classes against the rest, and one that is not fitted should not win.
        return self.solve(
            design, len(losses), lambda index: (design, losses[index]()), start, unfitted_output=-1
        )

    def solve(
        self,
        design: Design,
        n_tasks: int,
        task: Callable[[int], tuple[Design, Loss]],
        start: tuple[Floats, Floats] | None = None,
        unfitted_output: float = 0,
    ) -> LinearMachines:
        """Fit each task's loss on its own rows of `design`.

        Tasks that time does not allow keep their start, or get the constant `unfitted_output`.
        """
        workers = design.workers
        bias = design.features.bias
        centre = design.centre
        d = design.width - (bias != 0)
        is_free = math.isinf(self.intercept_scaling)
        penalty = Penalty(self.l1_ratio, 1 - self.l1_ratio, d if is_free else design.width)
        starts = (
            None
            if start is None
            else weights_for(design, *start).reshape(n_tasks, -1, design.width)
        )
        unfitted = np.zeros((1, design.width))
        unfitted[:, d:] = unfitted_output / (bias or 1)

        def fit_one(index: int) -> tuple[Floats, float, int, int]:
            first = None if starts is None else starts[index]
            if index and self.progress.seconds_left < -GRACE_SECONDS:
                return unfitted if first is None else first, math.inf, 0, Status.TIME_LIMIT
            part, loss = task(index)
            problem = LinearProblem(part, loss, penalty, np.zeros((loss.n_outputs, design.width)))
            result = solve(problem, self.tol, self.max_iter, self.progress.task(), first)
            return result.w, result.gap, result.iterations, result.status

        hessian = (design.width if design.is_computed else min(design.width, 2000)) ** 2
        need = _BYTES_PER_ROW * design.n_samples + 24 * hessian
        is_large = design.n_samples * design.per_row > _PARALLEL_FROM_OPERATIONS
        at_once = max(1, _SPARE_BYTES // need) if is_large else 1
        results = workers.map(fit_one, range(n_tasks), at_once, hand_over=True)
        lines, *accounts = zip(*results, strict=True)
        w = np.concatenate(lines)
        coef = w[:, :d].copy()
        intercept = bias * w[:, d:].sum(axis=1)
        if centre is not None:
            intercept -= coef @ centre
        return LinearMachines(coef, intercept, *map(np.array, accounts))
