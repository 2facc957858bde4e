"""Fits and calibrates a multiclass scheme of linear machines on one design."""

from __future__ import annotations

import numpy as np

from svmkit._gram.design import Design
from svmkit._linear.losses import Loss, ScalarLoss
from svmkit._training import calibration
from svmkit._training.calibration import N_FOLDS
from svmkit._training.linear import LinearMachines, LinearTrainer, weights_for
from svmkit._training.sigmoid import fit_sigmoid
from svmkit._training.tasks import BinaryTasks
from svmkit._typing import Floats, Indices


def fit_scheme(
    trainer: LinearTrainer,
    design: Design,
    tasks: BinaryTasks,
    weights: Floats,
    C: float,
    squared: bool,
    folds: Indices | None,
) -> tuple[LinearMachines, Floats | None]:
    """Return the tasks' machines and, given `folds`, each one's sigmoid."""

    def problem(rows: Indices, y: Floats) -> tuple[Design, Loss]:
        return design.take(rows), ScalarLoss.hinge(y, C * weights[rows], squared)

    trainer.progress.n_tasks = len(tasks) * (1 if folds is None else 1 + N_FOLDS)
    machines = trainer.solve(design, len(tasks), lambda task: problem(*tasks[task]))
    if folds is None:
        return machines, None

    def margins(rows: Indices, fitted: LinearMachines, line: int) -> Floats:
        w = weights_for(design, fitted.coef[[line]], fitted.intercept[[line]])
        return design.take(rows).times(w)[0]

    def calibrate(task: int) -> tuple[float, float]:
        rows, y = tasks[task]
        if not calibration.has_enough_rows(y) or trainer.progress.seconds_left <= 0:
            return fit_sigmoid(margins(rows, machines, task), y, weights[rows])
        unseen, own, same = np.empty(len(rows)), folds[rows], [task] * N_FOLDS
        start = machines.coef[same], machines.intercept[same]
        fitted = trainer.solve(
            design, N_FOLDS, lambda fold: problem(rows[own != fold], y[own != fold]), start
        )
        for fold in range(N_FOLDS):
            unseen[own == fold] = margins(rows[own == fold], fitted, fold)
        machines.status[task] = machines.status[task] or fitted.status.max()
        return fit_sigmoid(unseen, y, weights[rows])

    return machines, np.array([calibrate(task) for task in range(len(tasks))])
