"""Runs the binary problems of a fit, and collects their machines."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmkit._gram.base import Gram
from svmkit._model.schemes import Scheme
from svmkit._solver.problem import Settings, Solution, Status
from svmkit._solver.solver import Solver, cache_bytes, working_bytes
from svmkit._training import calibration
from svmkit._training.formulations import Formulation, Machine, solve_within_precision
from svmkit._training.progress import Progress
from svmkit._typing import Floats, Indices

_SPARE_BYTES = 64 << 20  # for working sets, beyond `cache_size`
# Below this a problem is mostly Python, and threads would only queue for the interpreter.
_PARALLEL_FROM_ROWS = 200


class Trained:
    """The machines of a fit: their coefficients over all rows, packed as in `Expansion`."""

    def __init__(self, n_machines: int, n_lines: int, n_rows: int) -> None:
        self.coef = np.zeros((n_lines, n_rows))
        self.intercept, self.gap, self.objective = (np.zeros(n_machines) for _ in range(3))
        self.sigmoid = np.zeros((2, n_machines))
        self.steps = np.zeros(n_machines, np.int64)
        self.status = np.zeros(n_machines, np.int8)

    def record(self, index: int, machine: Machine) -> None:
        self.intercept[index], self.gap[index] = machine.intercept, machine.gap
        self.objective[index], self.sigmoid[:, index] = machine.objective, machine.sigmoid
        self.steps[index], self.status[index] = machine.steps, machine.status


@dataclass
class Runner:
    gram: Gram
    settings: Settings
    progress: Progress
    weights: Floats  # of every row; those with none are in no problem

    def single(self, form: Formulation, rows: Indices, y: Floats) -> Trained:
        """Fit one machine on `rows`."""
        solver = Solver(self.gram, rows, self.settings)
        machine = form.fit(solver, rows, y[rows], self.weights[rows], self.progress.task())
        trained = Trained(1, 1, len(y))
        trained.coef[0, rows] = machine.coef
        trained.record(0, machine)
        return trained

    def classes(
        self, form: Formulation, scheme: Scheme, members: list[Indices], folds: Indices | None
    ) -> Trained:
        """Fit the scheme's machines on the classes' rows, and calibrate them if given `folds`."""
        k, sizes = len(members), np.array([len(rows) for rows in members])
        trained = Trained(scheme.n_machines, k - scheme.is_pairwise, len(self.weights))
        self.progress.n_tasks = scheme.n_machines * (1 if folds is None else 1 + calibration.N_FOLDS)

        def fit_pair(index: int) -> None:
            i, j = int(first[index]), int(second[index])
            machine = self._binary(form, members[i], members[j], None, folds)
            trained.coef[j - 1, members[i]] = machine.coef[: sizes[i]]
            trained.coef[i, members[j]] = machine.coef[sizes[i] :]
            trained.record(index, machine)

        def fit_against_rest(index: int) -> None:
            own = 1 if k == 2 else index
            rest = np.concatenate(members[:own] + members[own + 1 :])
            machine = self._binary(form, members[own], rest, shared, folds)
            trained.coef[index, np.concatenate([members[own], rest])] = machine.coef
            trained.record(index, machine)

        if k > 2 and scheme.is_pairwise:
            first, second = np.triu_indices(k, 1)
            rows = sizes[first] + sizes[second]
            fit, order = fit_pair, np.argsort(-rows, kind="stable")  # the largest first
            at_once = self._at_once(int(rows.max()))
        else:
            shared = Solver(self.gram, np.concatenate(members), self.settings)
            fit, order = fit_against_rest, np.arange(scheme.n_machines)
            at_once = 1 if shared.cache else self._at_once(int(sizes.sum()))
        self.gram.workers.map(fit, order, at_once, hand_over=True)
        return trained

    def _at_once(self, n_rows: int) -> int:
        """How many problems of this size may run side by side."""
        if n_rows < _PARALLEL_FROM_ROWS and self.gram.cost < 20 or not self.gram.thread_safe:
            return 1
        need = cache_bytes(self.gram, n_rows, self.settings) + working_bytes(self.gram, n_rows)
        return max(1, (self.settings.cache_bytes + _SPARE_BYTES) // need)

    def _binary(
        self,
        form: Formulation,
        positive: Indices,
        negative: Indices,
        solver: Solver | None,
        folds: Indices | None,
    ) -> Machine:
        rows = np.concatenate([positive, negative])
        if not len(positive) or not len(negative):  # a class without weight loses everywhere
            return Machine(np.zeros(len(rows)), float(len(positive) > 0) - (len(negative) > 0))
        y = np.ones(len(rows))
        y[len(positive) :] = -1
        solver, weights = solver or Solver(self.gram, rows, self.settings), self.weights[rows]
        machine = form.fit(solver, rows, y, weights, self.progress.task())
        if folds is not None and machine.solution:
            margins, status = self._unseen_margins(solver, machine.solution, y, folds[rows])
            known = np.isfinite(margins)
            machine.sigmoid = calibration.fit_sigmoid(margins[known], y[known], weights[known])
            machine.status = machine.status or status
        return machine

    def _unseen_margins(
        self, solver: Solver, solution: Solution, y: Floats, folds: Indices
    ) -> tuple[Floats, Status]:
        """Return each row's margin from the fold that held it out, and how the folds ended."""
        margins = calibration.margins_of(solution)
        if not calibration.has_enough_rows(y) or solution.status == Status.TIME_LIMIT:
            return margins, Status.CONVERGED

        def fit_fold(fold: int) -> Status:
            held_out = folds == fold
            problem = calibration.without(solution, held_out)
            result = solve_within_precision(solver, problem, self.progress.task(), solution)
            if result.status != Status.TIME_LIMIT:
                margins[held_out] = calibration.margins_of(result)[held_out]
            return result.status

        at_once = 1 if solver.cache else self._at_once(len(y))
        hand_over = self.progress.n_tasks == 1 + calibration.N_FOLDS
        statuses = self.gram.workers.map(fit_fold, range(calibration.N_FOLDS), at_once, hand_over)
        return margins, max(statuses)
