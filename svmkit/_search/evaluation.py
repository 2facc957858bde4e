"""Fits and scores cells on every fold.

The cells that differ only in C form a *path*, walked upwards with each fit starting from the last.
Paths run side by side in waves, each wave as large as its kernel matrices allow.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmkit._data.collection import take
from svmkit._dual.solver import working_bytes
from svmkit._estimators.kernel_base import Shared
from svmkit._estimators.lifecycle import FORMAT_VERSION
from svmkit._fit.progress import Progress
from svmkit._gram.base import Gram
from svmkit._gram.specs import Kernel
from svmkit._search.grid import Cell
from svmkit._search.scoring import FoldModel, Score, find_margins
from svmkit._search.views import Fold, Matrices, View, kernel_on, with_params
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Floats

_PATH_BYTES = 512 << 20
_ROW_CACHES = 4
_PARALLEL_FROM_ROWS = 300
_LINES_UP_TO_ROWS = 4000


@dataclass
class _Path:
    fold: int
    cells: list[Cell]
    kernel: Kernel
    gram: Gram | None = None
    solutions: dict[int, Any] = field(default_factory=dict)


def families(cells: list[Cell]) -> list[list[Cell]]:
    """Return the cells that differ only in C, by rising C."""
    by_rest: dict[Cell, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.C):
        by_rest[cell._replace(C=0)].append(cell)
    # The middle gamma comes first: if time runs out, it is the best guess.
    gammas = list(dict.fromkeys(cell.gamma for cell in cells))
    gammas.insert(0, gammas.pop(len(gammas) // 2))
    return sorted(by_rest.values(), key=lambda family: gammas.index(family[0].gamma))


class Evaluator:
    def __init__(
        self,
        new_model: Callable[[], FoldModel],
        folds: list[Fold],
        new_score: Callable[[], Score],
        may_calibrate: bool,
        progress: Progress,
        spare_seconds: float,
    ) -> None:
        self.new_model = new_model
        self.folds = folds
        self.new_score = new_score
        self.score = new_score()
        self.may_calibrate = may_calibrate
        self.progress = progress
        self.errors: list[ValueError] = []
        self.warnings: list[Warning] = []
        self.ran_out_of_time = False
        self._model = new_model()
        self._spare = spare_seconds
        self._held_out = [take(fold.view.X, fold.test) for fold in folds]
        self._matrices: Matrices | None = None
        self._share_left = 1.0
        self._is_timed = progress.seconds_left < np.inf
        self._keeps_lines = not self._is_timed and len(folds[0].counts) <= _LINES_UP_TO_ROWS

    def __call__(self, cells: list[Cell], is_last: bool = True) -> dict[Cell, Floats]:
        """Return, for the cells that there was time for, their scores and times by fold."""
        results = {cell: np.full((3, len(self.folds)), np.nan) for cell in cells}
        share = self._share_left * (1 if is_last else 0.7)
        self._share_left -= share
        self._fill(results, share)
        return {cell: lines for cell, lines in results.items() if not np.isnan(lines[2]).any()}

    def _fill(self, results: dict[Cell, Floats], share: float) -> None:
        """Fill in the results of these cells, which are this share of the whole search."""
        try:
            with abandoned_when(self.progress.quiet(self._spare).is_overdue):
                for wave in self._waves(list(results)):
                    # Whole paths keep their kernel lines. Against the clock it matters more that
                    # each cell is finished on all folds before the next.
                    steps = range(max(len(path.cells) for path in wave))
                    for part in [steps[i : i + 1] for i in steps] if self._is_timed else [steps]:
                        self._advance(wave, part, results, share)
        except OutOfTime:
            self.ran_out_of_time = True

    def _advance(
        self, paths: list[_Path], steps: range, results: dict[Cell, Floats], share: float
    ) -> None:
        def work(path: _Path) -> None:
            assert path.gram is not None
            models = {}
            for cell in path.cells[steps.start : steps.stop]:
                if self.ran_out_of_time and cell != self._first_cell:
                    break
                began = time.perf_counter()
                if model := self._fitted(path, cell):
                    models[cell] = model
                else:
                    results[cell][2, path.fold] = 0
                results[cell][1, path.fold] = time.perf_counter() - began
                self.progress.advance(share / len(results) / len(self.folds), f"{cell.params}")
                self.ran_out_of_time |= self.progress.seconds_left <= self._spare
            began = time.perf_counter()
            find_margins(list(models.values()), path.gram, self.folds[path.fold].test)
            for cell, model in models.items():
                results[cell][0, path.fold] = self._score(model, path)
            for cell in models:
                results[cell][2, path.fold] = (time.perf_counter() - began) / len(models)
            if steps.stop >= len(path.cells):
                path.solutions.clear()

        gram = paths[0].gram
        n_rows = len(self.folds[0].counts)
        assert gram is not None
        at_once = max(
            1, _PATH_BYTES // (working_bytes(gram, n_rows) + 2 * n_rows**2 * self._keeps_lines)
        )
        if not all(path.gram and path.gram.is_lazy for path in paths):
            at_once = min(at_once, _ROW_CACHES)
        if not gram.thread_safe or n_rows < _PARALLEL_FROM_ROWS:
            at_once = 1
        # Large gammas take longest, so they go first unless time is short.
        self.progress.workers.map(
            work, paths[:: 1 if self._is_timed else -1], at_once, hand_over=True
        )

    def _waves(self, cells: list[Cell]) -> Iterator[list[_Path]]:
        if self.ran_out_of_time:
            return
        ordered = families(cells)
        if self._matrices is None:
            views = {fold.view for fold in self.folds}
            budget = int(self._model.cache_size * 2**20)
            has_gammas = len({cell.gamma for cell in cells}) > 1
            self._matrices = Matrices(views, budget, has_gammas, self.progress.workers)
            self._first_cell = ordered[0][0]
        wave: list[_Path] = []
        grams: dict[tuple[View, Any], Gram] = {}
        used = 0
        for family in ordered:
            self.ran_out_of_time |= self.progress.seconds_left <= self._spare
            if self.ran_out_of_time and family[0] != self._first_cell:
                break
            for index, fold in enumerate(self.folds):
                self.progress.workers.check()
                path = _Path(index, family, kernel_on(fold, self.new_model(), family[0].gamma))
                key = fold.view, path.kernel if isinstance(path.kernel, tuple) else None
                if key not in grams:
                    gram, size = self._matrices.source(fold.view, path.kernel)
                    if used + size > self._matrices.budget:
                        yield wave
                        wave.clear()
                        grams = {}
                        used = 0
                    grams[key] = self._matrices.held(fold.view, gram) if size else gram
                    used = used + size
                path.gram = grams[key]
                wave.append(path)
        if wave:
            yield wave

    def _fitted(self, path: _Path, cell: Cell) -> FoldModel | None:
        X = self.folds[path.fold].view.X
        model = self.new_model()
        with_params(model, cell.params).cache_size /= _ROW_CACHES
        model.held_out = self._held_out[path.fold]
        model._format_version = FORMAT_VERSION
        if len(getattr(X, "shape", ())) == 2:
            model.n_features_in_ = X.shape[1]
        try:
            warning = self._fit(model, path, path.solutions)
        except ValueError as error:
            self.errors.append(error.with_traceback(None))
            return None
        self.warnings += [warning] if warning else []
        return model

    def _fit(self, model: FoldModel, path: _Path, solutions: dict[int, Any]) -> Warning | None:
        assert path.gram is not None
        view, counts, _, _ = self.folds[path.fold]
        shared = Shared(path.kernel, path.gram, solutions, self._keeps_lines)
        return model._fit_checked(view.X, view.y, counts, self.progress.quiet(self._spare), shared)

    def _score(self, model: FoldModel, path: _Path) -> float:
        view, _, test, params = self.folds[path.fold]
        arguments = model, model.held_out, view.y[test], params
        try:
            return self.score(*arguments)
        except AttributeError:
            if not self.may_calibrate:
                raise
        # The scorer needs probabilities, which are too dear to calibrate unasked.
        model.__dict__.update(probability=True, held_out_margins=None)
        self._fit(model, path, {})
        return self.score(*arguments)
