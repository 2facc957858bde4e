"""Fits and calibrates a multiclass scheme of linear machines on one design."""

from __future__ import annotations

import numpy as np

from svmkit._data.design import Design
from svmkit._fit import calibration
from svmkit._fit.calibration import N_FOLDS
from svmkit._fit.linear import LinearMachines, LinearTrainer, weights_for
from svmkit._fit.sigmoid import fit_sigmoid
from svmkit._fit.tasks import BinaryTasks
from svmkit._linear.losses import Loss, ScalarLoss
from svmkit._monitor import Status
from svmkit._typing import Floats, Indices


def fit_scheme(
    trainer: LinearTrainer,
    design: Design,
    tasks: BinaryTasks,
    weights: Floats,
    sample_weight: Floats,
    C: float,
    squared: bool,
    folds: Indices | None,
) -> tuple[LinearMachines, Floats | None]:
    """Return the tasks' machines and, given `folds`, their sigmoids under `sample_weight`."""

    def problem(rows: Indices, y: Floats) -> tuple[Design, Loss]:
        return design.take(rows), ScalarLoss.hinge(y, C * weights[rows], squared)

    trainer.progress.n_tasks = len(tasks) * (1 if folds is None else 1 + N_FOLDS)
    unfitted = 0 if tasks.scheme.is_pairwise else -1  # against the rest, such a class must not win
    machines = trainer.solve(design, len(tasks), lambda task: problem(*tasks[task]), None, unfitted)
    if folds is None:
        return machines, None

    def margins(rows: Indices, fitted: LinearMachines, line: int) -> Floats:
        w = weights_for(design, fitted.coef[[line]], fitted.intercept[[line]])
        return design.take(rows).times(w)[0]

    def calibrate(task: int) -> tuple[float, float]:
        if trainer.progress.is_overdue():
            machines.status[task] = Status.TIME_LIMIT
            return -1, 0
        rows, y = tasks[task]
        if not calibration.has_enough_rows(y) or trainer.progress.is_late():
            if calibration.has_enough_rows(y):
                machines.status[task] = Status.TIME_LIMIT
            return fit_sigmoid(margins(rows, machines, task), y, sample_weight[rows])
        unseen = np.empty(len(rows))
        own = folds[rows]
        same = [task] * N_FOLDS
        start = machines.coef[same], machines.intercept[same]
        fitted = trainer.solve(
            design, N_FOLDS, lambda fold: problem(rows[own != fold], y[own != fold]), start
        )
        for fold in range(N_FOLDS):
            unseen[own == fold] = margins(rows[own == fold], fitted, fold)
        machines.status[task] = machines.status[task] or fitted.status.max()
        return fit_sigmoid(unseen, y, sample_weight[rows])

    return machines, np.array([calibrate(task) for task in range(len(tasks))])
