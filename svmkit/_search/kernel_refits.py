"""Groups the fits of a kernel SVM into jobs, and those into waves that share kernel matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from svmkit._fit.progress import Progress
from svmkit._plan import search as policy
from svmkit._search.folds import Fold
from svmkit._search.grid import Cell
from svmkit._search.kernel_job import KernelJob
from svmkit._search.learner import KernelLearner
from svmkit._search.matrices import Matrices, Shared, Source
from svmkit._search.refits import Job, Refits
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Gamma


class KernelRefits(Refits):
    """Its matrices serve all calls of `run` on the same view."""

    def __init__(self, learner: KernelLearner, progress: Progress, spare_seconds: float) -> None:
        super().__init__(progress, spare_seconds)
        self.learner = learner
        self._settings = learner.settings()
        self._budget = self._settings.cache_bytes
        self.matrices = Matrices(self._budget, learner.sums_to_zero, progress.workers)
        self._convex: dict[Source, bool] = {}

    def _waves(self, folds: list[Fold], paths: list[list[Cell]]) -> Iterator[tuple[list[Job], int]]:
        n = len(folds[0].view)
        settings = self._settings._replace(
            cache_bytes=self._budget // policy.ROW_CACHES,
            reports_gap=False,
            keeps_rows=not self.is_timed and n <= policy.KEEPS_ROWS_UP_TO,
        )
        clock = partial(self.progress.quiet, self.spare_seconds, self.learner.max_time)
        new_job = partial(KernelJob, self.learner, settings, clock)
        groups = {gamma: self._by_source(folds, gamma) for gamma in {p[0].gamma for p in paths}}
        n_kernels = Counter(source.view for by_source in groups.values() for source in by_source)
        n_problems, problem_size = self._shape(folds[0], paths[0][0])
        self.matrices.problem_size = problem_size
        union = self._union(folds, n_problems)
        jobs: list[Job] = []
        matrices: dict[Source, Shared] = {}

        def wave() -> Iterator[tuple[list[Job], int]]:
            if jobs:
                self._hold(list(matrices.values()))
                costs = [shared.gram.costs for shared in matrices.values()]
                yield jobs, policy.jobs_side_by_side(costs, n, len(jobs[0].indices), settings)
                jobs.clear()
                matrices.clear()

        for path in paths:
            seeds = {}
            if union:
                yield from wave()
                (source,) = self._by_source([union], path[0].gamma)
                shared = self.matrices.get(source, n_kernels[source.view], len(folds))
                self._hold([shared])
                if self._is_convex(shared):
                    seeds = new_job(shared, [0], [union], path, {}).as_seeds()
            size = policy.folds_per_job(n, problem_size, bool(seeds))
            for source, indices in groups[path[0].gamma].items():
                self.progress.workers.check()
                if source not in matrices:
                    n_fits = len(indices) * len(path)
                    shared = self.matrices.get(source, n_kernels[source.view], n_fits)
                    n_bytes = sum(own.n_bytes for own in (shared, *matrices.values()))
                    is_full = policy.is_wave_full(len(jobs), n_bytes, self.progress.workers.size)
                    if is_full or n_bytes > self.matrices.room:
                        yield from wave()
                    matrices[source] = shared
                for first in range(0, len(indices), size):
                    part = indices[first : first + size]
                    own = [folds[index] for index in part]
                    jobs.append(new_job(matrices[source], part, own, path, seeds))
        yield from wave()

    def _by_source(self, folds: list[Fold], gamma: Gamma | None) -> dict[Source, list[int]]:
        """With gamma="scale", each fold's training samples give it a kernel of its own."""
        kernel = self.learner.kernel(gamma)
        is_fixed = not kernel._depends_on_samples
        groups = defaultdict(list)
        source = None
        for index, fold in enumerate(folds):
            if not (is_fixed and source and source.view is fold.view):
                self.progress.workers.check()
                source = Source.of(fold.view, fold.view.resolved(kernel, fold.sample_weight))
            groups[source].append(index)
        return groups

    def _is_convex(self, shared: Shared) -> bool:
        """Otherwise a seed could lead the folds to an optimum that suits the held-out labels."""
        if shared.source not in self._convex:
            self._convex[shared.source] = shared.is_semidefinite(self._budget)
        return self._convex[shared.source]

    def _shape(self, fold: Fold, cell: Cell) -> tuple[int, int]:
        """Return the number of binary problems in a fit, and about the samples that each spans."""
        n = len(fold.view)
        with suppress(ValueError):  # which the fit itself will report
            problems = self.learner.problems(fold, cell)
            return len(problems), 2 * n // len(problems.members) if problems.is_packed else n
        return 1, n

    def _union(self, folds: list[Fold], n_problems: int) -> Fold | None:
        """Return the fold that trains on all their samples, if they are to start from its fit."""
        view, y = folds[0][:2]
        if self.is_timed or self._settings.max_steps >= 0:
            return None
        if any(fold.view is not view or fold.y is not y or fold.counts.any() for fold in folds):
            return None
        absences = np.bincount(np.concatenate([fold.irregular for fold in folds]), None, len(view))
        samples = np.flatnonzero(absences < len(folds))
        if not policy.seeds_folds(len(folds), absences[samples].mean() / len(folds), n_problems):
            return None
        return Fold.of(view, samples, np.arange(len(view)))._replace(y=y)

    def _hold(self, wave: list[Shared]) -> None:
        """Matrices that take longer than a fit may take are left for the fits to compute."""
        if self.learner.max_time is None:
            return self.matrices.hold(wave)
        clock = self.progress.quiet(max_time=self.learner.max_time)
        with suppress(OutOfTime), abandoned_when(clock.is_overdue):
            self.matrices.hold(wave)
