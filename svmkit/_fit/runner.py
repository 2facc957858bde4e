"""Runs the binary problems of a fit, and collects their machines."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from svmkit._dual.problem import Settings, Solution
from svmkit._dual.solver import Solver, cache_bytes, working_bytes
from svmkit._fit import calibration, nearest_mean
from svmkit._fit.calibration import N_FOLDS
from svmkit._fit.formulations import Formulation, Job, Machine, solve_within_precision
from svmkit._fit.progress import Progress
from svmkit._fit.sigmoid import fit_sigmoid
from svmkit._fit.small_pairs import fit_small_pairs
from svmkit._fit.trained import Place, Trained
from svmkit._gram.base import Gram
from svmkit._gram.held import ClassBlocks, held_if_worthwhile
from svmkit._model.schemes import Scheme, pairs
from svmkit._monitor import Status
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Floats, Indices

_SPARE_BYTES = 64 << 20  # for working sets, beyond `cache_size`
# Below this a problem is mostly Python, and threads would only queue for the interpreter.
_PARALLEL_FROM_CYCLES = 2e5


@dataclass
class Runner:
    gram: Gram
    settings: Settings
    progress: Progress
    weights: Floats  # of every row; those with none are in no problem
    #: Without the classes' factors, so that calibrated probabilities match the data.
    sample_weight: Floats
    #: Coefficients to start from, laid out as in `Trained`.
    guess: Floats | None = None
    #: Each machine's last solution on these rows, to start from and then to replace.
    path: dict[int, Solution] | None = None

    def float32(self, form: Formulation, rows: Indices, y: Floats) -> Trained:
        """Fit one machine on `rows`."""
        trained = Trained(1, 1, len(y))
        try:
            with abandoned_when(self.progress.is_overdue):
                solver = Solver(self._held(rows, n_problems=1), rows, self.settings)
                machine = self._machine(form, solver, 0, (0, rows), y[rows])
        except OutOfTime:
            level = form.constant(y[rows])
            machine = Machine(np.zeros(len(rows)), level, np.inf, np.nan, 0, Status.TIME_LIMIT)
        trained.record(0, (0, rows), machine)
        return trained

    def classes(
        self, form: Formulation, scheme: Scheme, members: list[Indices], folds: Indices | None
    ) -> Trained:
        """Fit the scheme's machines on the classes' rows, and calibrate them if given `folds`."""
        trained = Trained(scheme.n_machines, len(members) - scheme.is_pairwise, len(self.weights))
        self.progress.n_tasks = scheme.n_machines * (1 if folds is None else 1 + N_FOLDS)
        with suppress(OutOfTime), abandoned_when(self.progress.is_overdue):
            if scheme.is_pairwise and self.guess is None:
                sides = members[::-1] if len(members) == 2 else members
                setting = self.weights, self.sample_weight, folds, self.settings, self.progress
                fit_small_pairs(self.gram, form, sides, *setting, trained)
            if trained.is_done.all():
                return trained
            if len(members) > 2 and scheme.is_pairwise:
                self._pairs(form, members, folds, trained, np.flatnonzero(~trained.is_done))
            else:
                self._against_the_rest(form, scheme, members, folds, trained)
        if not trained.is_done.all():
            with abandoned_when(None):
                nearest_mean.fill_in(trained, self.gram, scheme, members)
        return trained

    def _against_the_rest(
        self,
        form: Formulation,
        scheme: Scheme,
        members: list[Indices],
        folds: Indices | None,
        trained: Trained,
    ) -> None:
        rows = np.concatenate(members)
        solver = Solver(self._held(rows, self.progress.n_tasks), rows, self.settings)

        def fit(index: int) -> None:
            own, rest = scheme.sides(index, members)
            place = index, np.concatenate([own, rest])
            machine = self._binary(form, solver, index, place, len(own), folds)
            trained.record(index, place, machine)

        at_once = 1 if solver.cache else self._at_once(solver.gram, len(rows))
        self.gram.workers.map(fit, range(len(trained.coef)), at_once, hand_over=True)

    def _pairs(
        self,
        form: Formulation,
        members: list[Indices],
        folds: Indices | None,
        trained: Trained,
        machines: Indices,
    ) -> None:
        sizes = np.array([len(rows) for rows in members])
        first, second = pairs(len(members))
        blocks = ClassBlocks(self.gram, members, self.settings.cache_bytes)
        settings = self.settings._replace(cache_bytes=self.settings.cache_bytes - blocks.bytes)

        def fit(index: int) -> None:
            i = int(first[index])
            j = int(second[index])
            rows = np.concatenate([members[i], members[j]])
            solver = Solver(blocks.pair(i, j, rows), rows, settings)
            place = np.repeat((j - 1, i), (sizes[i], sizes[j])), rows
            trained.record(index, place, self._binary(form, solver, index, place, sizes[i], folds))

        # The largest first. Those that need a cache of their own may have to take turns.
        rows = sizes[first] + sizes[second]
        order = machines[np.argsort(-rows[machines], kind="stable")]
        held = (blocks.held[first] & blocks.held[second])[order]
        for wave, is_held in ((order[~held], False), (order[held], True)):
            if len(wave):
                n_rows = int(rows[wave[0]])
                extra = n_rows**2 if is_held else cache_bytes(self.gram, n_rows, settings)
                at_once = self._at_once(self.gram, n_rows, extra, settings.cache_bytes)
                self.gram.workers.map(fit, wave.tolist(), at_once, hand_over=True)

    def _held(self, rows: Indices, n_problems: int) -> Gram:
        return held_if_worthwhile(self.gram, rows, n_problems, self.settings.cache_bytes)

    def _at_once(self, gram: Gram, n_rows: int, cached: int = 0, budget: int = 0) -> int:
        """How many problems of this size may run side by side, if each has `cached` bytes."""
        if not gram.thread_safe or gram.cost * n_rows**2 < _PARALLEL_FROM_CYCLES:
            return 1
        if gram is self.gram and gram.is_lazy:
            budget = self.settings.cache_bytes  # nothing else is using it
        return max(1, (budget + _SPARE_BYTES) // (cached + working_bytes(gram, n_rows)))

    def _machine(
        self, form: Formulation, solver: Solver, index: int, place: Place, y: Floats
    ) -> Machine:
        rows = place[1]
        job = Job(solver, self.progress.task(), rows, y, self.weights[rows])
        if self.path:
            job.earlier = self.path.get(index)
        elif self.guess is not None:
            job.earlier = self.guess[place]
        machine = form.fit(job)
        if self.path is not None and machine.solution:
            self.path[index] = machine.solution
        return machine

    def _binary(
        self,
        form: Formulation,
        solver: Solver,
        index: int,
        place: Place,
        n_positive: int,
        folds: Indices | None,
    ) -> Machine:
        rows = place[1]
        if n_positive in (0, len(rows)):  # a class without weight loses everywhere
            return Machine(np.zeros(len(rows)), float(n_positive > 0) - (n_positive < len(rows)))
        y = np.ones(len(rows))
        y[n_positive:] = -1
        machine = self._machine(form, solver, index, place, y)
        if machine.status == Status.TIME_LIMIT and not machine.coef.any():
            raise OutOfTime  # so that it gets a stand-in
        if folds is not None and machine.solution:
            margins, status = self._unseen_margins(solver, machine.solution, y, folds[rows])
            known = np.isfinite(margins)
            machine.sigmoid = fit_sigmoid(margins[known], y[known], self.sample_weight[rows[known]])
            machine.status = machine.status or status
        return machine

    def _unseen_margins(
        self, solver: Solver, solution: Solution, y: Floats, folds: Indices
    ) -> tuple[Floats, Status]:
        """Return each row's margin from the fold that held it out, and how the folds ended."""
        margins = calibration.margins_of(solution)
        if not calibration.has_enough_rows(y) or solution.status == Status.TIME_LIMIT:
            return margins, Status.CONVERGED
        solution = replace(solution, lines={})  # they fill on demand, so threads cannot share them

        def fit_fold(fold: int) -> Status:
            held_out = folds == fold
            problem = calibration.without(solution, held_out)
            result = solve_within_precision(solver, problem, self.progress.task(), solution)
            if result.status != Status.TIME_LIMIT:
                margins[held_out] = calibration.margins_of(result)[held_out]
            return result.status

        at_once = 1 if solver.cache else self._at_once(solver.gram, len(y))
        hand_over = self.progress.n_tasks == 1 + N_FOLDS
        try:
            return margins, max(self.gram.workers.map(fit_fold, range(N_FOLDS), at_once, hand_over))
        except OutOfTime:
            return margins, Status.TIME_LIMIT
