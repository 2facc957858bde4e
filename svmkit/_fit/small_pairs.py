"""Fits the pairs of small classes in batches."""

from __future__ import annotations

import math

import numpy as np

from svmkit._dual.convergence import POLISH, POLISH_UP_TO
from svmkit._dual.problem import Settings
from svmkit._dual.solver import DOUBLE_UP_TO
from svmkit._fit.calibration import N_FOLDS
from svmkit._fit.formulations import CSvc, Formulation, NuSvc
from svmkit._fit.progress import Progress
from svmkit._fit.sigmoid import fit_sigmoid
from svmkit._fit.trained import Trained
from svmkit._gram.base import Gram
from svmkit._model.schemes import pair_index
from svmkit._pairs import PairSolver
from svmkit._typing import Floats, Indices

_STRIP_VALUES = 1 << 17
_PARALLEL_FROM_VALUES = 200_000
_SPARE_BYTES = 16 << 20  # for the classes' own blocks, whatever `cache_size`
_CYCLES_OF_PYTHON = 1e6  # in one run of the general solver
_POLISHED_MACHINES = 100  # with more, the further digits would no longer come for next to nothing


def fit_small_pairs(
    gram: Gram,
    form: Formulation,
    members: list[Indices],
    weights: Floats,
    sample_weight: Floats,
    folds: Indices | None,
    settings: Settings,
    progress: Progress,
    trained: Trained,
) -> None:
    """Record the machines that are quick to solve.

    Each is positive for the earlier of its classes in `members`.
    """
    k = len(members)
    is_done = trained.is_done
    sizes = np.array([len(own) for own in members])
    most = DOUBLE_UP_TO // (1 if sizes.sum() <= DOUBLE_UP_TO else 2)
    # All of a pair's block is computed, where SMO would read a part, or one that is held already.
    if k > 2 and gram.thread_safe and not gram.is_held:
        most = max(most, int(math.sqrt(_CYCLES_OF_PYTHON / (2.5 * gram.cost))))
    ascending = np.sort(sizes)
    fits = 8 * ascending.cumsum() * ascending <= max(settings.cache_bytes, _SPARE_BYTES)
    too_large = ascending[~fits].min(initial=most + 1)
    classes = np.flatnonzero((sizes > 0) & (sizes < too_large))
    C, nu = (
        (form.C, 0) if isinstance(form, CSvc) else (1, form.nu if isinstance(form, NuSvc) else 0)
    )
    if len(classes) < 2 or math.isinf(C) or settings.max_steps >= 0:
        return
    rows = np.concatenate([members[c] for c in classes])
    sizes = sizes[classes]
    bounds = np.append(0, sizes.cumsum())
    squares = np.empty((len(rows), sizes.max()))
    for place, c in enumerate(classes):
        squares[bounds[place] : bounds[place + 1], : sizes[place]] = gram.square(members[c], False)
    by_row = weights[rows], gram.noise_scale(rows), rows[:0] if folds is None else folds[rows]
    polish = POLISH if len(is_done) <= _POLISHED_MACHINES else 1
    idle: list[PairSolver] = []

    def fit(strip: tuple[int, int, int]) -> None:
        if progress.seconds_left <= 0:
            return
        own, start, stop = strip
        first = classes[own]
        theirs = rows[bounds[start] : bounds[stop]]
        try:
            solver = idle.pop()
        except IndexError:
            goals = settings.tol, polish, POLISH_UP_TO
            solver = PairSolver(squares, bounds, *by_row, N_FOLDS, C, nu, *goals)
        cross = gram.symmetric_block(theirs, members[first], float32=False)
        accounts, owns, others = solver.solve(*strip, cross)
        idle.append(solver)
        later = classes[start:stop]
        solved = np.isfinite(accounts[1])
        machines = pair_index(first, later, k)[solved]
        trained.coef[later[:, None] - 1, members[first]], trained.coef[first, theirs] = (
            owns[0],
            others[0],
        )
        trained.intercept[machines], trained.gap[machines] = accounts[:2, solved]
        trained.objective[machines], trained.steps[machines] = accounts[2:, solved]
        for pair, machine in zip(
            np.flatnonzero(solved & (folds is not None)), machines, strict=False
        ):
            span = slice(*bounds[start + pair : start + pair + 2] - bounds[start])
            both = np.concatenate([members[first], theirs[span]])
            y = np.where(np.arange(len(both)) < sizes[own], 1.0, -1.0)
            margins = np.concatenate([owns[1, pair], others[1, span]])
            trained.sigmoid[:, machine] = fit_sigmoid(margins, y, sample_weight[both])
        is_done[machines] = True
        progress.advance(len(machines) * (1 if folds is None else 1 + N_FOLDS), "small pairs")

    per_strip = max(1, _STRIP_VALUES // sizes.max() ** 2)
    strips = [
        (own, start, min(start + per_strip, len(classes)))
        for own in range(len(classes))
        for start in range(own + 1, len(classes), per_strip)
    ]
    is_parallel = gram.thread_safe and len(rows) ** 2 > _PARALLEL_FROM_VALUES
    gram.workers.map(fit, strips, None if is_parallel else 1)
