"""Fits a kernel SVM: from a kernel matrix, a formulation and its problems to a model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._data.layout import Layout
from svmkit._dual.problem import Solution
from svmkit._dual.solver import Solver
from svmkit._fit import limits, nearest_mean
from svmkit._fit.batches import PairBatches
from svmkit._fit.calibration import Solved
from svmkit._fit.driver import Fit, Report, Trainer, Wave, train
from svmkit._fit.formulations import Classification, Formulation, Terms
from svmkit._fit.problems import ClassProblems, LabelProblems, Problems, Targets
from svmkit._fit.progress import Progress
from svmkit._fit.task import Task, solve_within_precision
from svmkit._gram.arena import Arena
from svmkit._gram.base import Gram
from svmkit._gram.held import HeldGram
from svmkit._gram.stored import transpose
from svmkit._model import packed
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._model.model import Model
from svmkit._monitor import Status
from svmkit._plan.dual import Plan, Settings, plan_dual, side_by_side
from svmkit._plan.pairs import budget_shares, held_classes, holds_pair
from svmkit._plan.shared import plan_shared
from svmkit._threads import abandoned_when
from svmkit._typing import Collection, Floats, Indices, Mask
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis

#: Each problem's last solution on the same samples. A fit starts from them, and replaces them.
type SolutionPath = dict[int, Solution]


class KernelMatrix(NamedTuple):
    """A resolved kernel, the training samples, and its matrix on them."""

    kernel: Kernel
    X: Collection
    gram: Gram


class Duals(NamedTuple):
    """The solutions of all problems, for the kernel matrix as it was given."""

    coef: Floats  # of shape (n_coef_rows, n_samples)
    intercept: Floats
    weights: dict[int, Floats]  # of the linear models that came with their own
    sigmoids: Floats | None
    report: Report

    def support(self, problems: Problems) -> list[Indices]:
        """Return the support vectors, in the groups of `problems.members`."""
        is_support = np.asarray(self.coef.any(axis=0))
        return [samples[is_support[samples]] for samples in problems.members]


def solve_svm(
    matrix: KernelMatrix,
    formulation: Formulation,
    problems: Problems,
    settings: Settings,
    progress: Progress,
    earlier: Floats | SolutionPath | None = None,
) -> Duals:
    """`earlier` coefficients have shape (n_coef_rows, n_samples). `as_fit` makes the model."""
    has_weights = matrix.kernel._is_linear and not sparse.issparse(matrix.X)
    n_weights = matrix.X.shape[1] if has_weights else 0
    limits.check_models_fit(problems, n_weights, problems.n_coef_rows)
    formulation.check(problems)
    trainer = _KernelTrainer(matrix.gram, formulation, problems, settings, progress, earlier)
    with abandoned_when(progress.is_overdue):
        sigmoids = train(trainer)
    return Duals(trainer.coef, trainer.intercept, trainer.weights, sigmoids, trainer.report)


class _KernelTrainer(Trainer):
    def __init__(
        self,
        gram: Gram,
        formulation: Formulation,
        problems: Problems,
        settings: Settings,
        progress: Progress,
        earlier: Floats | SolutionPath | None,
    ) -> None:
        super().__init__(problems, progress)
        self.gram = gram
        self.formulation = formulation
        self.settings = settings
        self.earlier = earlier
        self.coef = np.zeros((problems.n_coef_rows, len(problems.weights)))
        self.intercept = problems.constants.copy()
        self.weights: dict[int, Floats] = {}

    def waves(self) -> Iterator[Wave]:
        problems = self.problems
        is_pairwise = isinstance(problems, ClassProblems) and problems.scheme.is_pairwise
        if is_pairwise and not isinstance(self.earlier, np.ndarray):
            assert isinstance(problems, ClassProblems)
            assert isinstance(self.formulation, Classification)
            batches = PairBatches(self.gram, self.formulation, problems, self.settings)
            yield from batches.waves(self.coef, self.intercept, self.report, self.progress)
        if len(self.unsolved):
            yield from self._pairs() if problems.is_packed else self._on_all_samples()

    def stand_in(self, missing: Indices) -> None:
        if isinstance(self.problems, ClassProblems):
            nearest_mean.fill_in(self.coef, self.intercept, self.gram, self.problems, missing)
        elif isinstance(self.problems, LabelProblems):
            self.intercept[missing] = self.problems.majority[missing]
        else:
            for index in missing.tolist():
                self.intercept[index] = self.formulation.constant(self.problems.ascending(index)[1])

    def _plan(self, gram: Gram, n_samples: int, settings: Settings, reads: float | None) -> Plan:
        n_variables = n_samples * self.formulation.variables_per_sample
        return plan_dual(gram.costs, n_samples, settings, self.progress.n_tasks, n_variables, reads)

    def _on_all_samples(self) -> Iterator[Wave]:
        """Problems on the same samples share one solver, and so one storage."""
        samples = np.concatenate(self.problems.members)
        jobs = self.unsolved.tolist()
        n_variables = len(samples) * self.formulation.variables_per_sample
        plan, at_once = plan_shared(
            self.gram.costs,
            len(samples),
            n_variables,
            self.settings,
            len(jobs),
            self.progress.n_tasks,
        )
        solver = Solver.following(plan, self.gram, samples, self.settings)
        yield Wave(jobs, lambda index: self._solve(index, solver), at_once, plan.describe)

    def _pairs(self) -> Iterator[Wave]:
        """Each class's own block may be held once, so that a pair adds only that between them."""
        gram = self.gram
        costs = gram.costs
        members = self.problems.members
        sizes = np.array([len(samples) for samples in members])
        first, last = packed.pairs(len(members))
        held = held_classes(costs, sizes, self.settings.cache_bytes)
        classes = np.flatnonzero(held).tolist()
        blocks = gram.workers.map(lambda c: gram.square(members[c], costs.allows_float32), classes)
        block_of = dict(zip(classes, blocks, strict=True))
        left = self.settings.cache_bytes - sum(block.nbytes for block in blocks)
        n_samples = sizes[first] + sizes[last]
        shares = budget_shares(n_samples, left)

        dtype = np.dtype(np.float32 if costs.allows_float32 else np.float64)
        is_held = held[first] & held[last]

        def solve(idle: list[Arena], index: int) -> Iterator[Solved]:
            i = int(first[index])
            j = int(last[index])
            samples = np.concatenate([members[i], members[j]])
            settings = self.settings._replace(cache_bytes=int(shares[index]))
            own = gram
            arena = None
            if is_held[index] and holds_pair(costs, len(samples)):
                shape = len(members[i]), len(members[j])
                arena = Arena.reused(idle, 2 * shape[0] * shape[1] * dtype.itemsize)
                cross = arena.array(shape, dtype)
                mirrored = arena.array(shape[::-1], dtype, cross.nbytes)
                gram.fill(members[j], members[i], cross, np.arange(sizes[i]))
                transpose(cross, mirrored)
                own = HeldGram(gram, samples, block_of[i], cross, mirrored, block_of[j])
            plan = self._plan(own, len(samples), settings, reads=0)
            arena = arena or Arena.reused(idle, plan.cache_bytes)
            yield from self._solve(index, Solver.following(plan, own, samples, settings, arena))
            if not settings.keeps_rows:  # which would be read from it later
                idle.append(arena)

        # The largest first, in waves of like needs.
        order = self.unsolved[np.argsort(-n_samples[self.unsolved], kind="stable")]
        takes_all = (shares > shares.min()) & ~is_held & (not costs.has_cheap_blocks)
        for chosen in takes_all, ~is_held & ~takes_all, is_held:
            if len(jobs := order[chosen[order]]):
                holds = chosen is is_held
                n = int(n_samples[jobs[0]])
                settings = self.settings._replace(cache_bytes=int(shares[jobs[0]]))
                plan = self._plan(gram, n, settings, reads=0)
                each = plan.problem_bytes + (2 * n * n if holds else plan.cache_bytes)
                at_once = side_by_side(costs, n, each, left)
                shown = self._plan(gram, n, settings._replace(cache_bytes=8 * n * n), reads=1)
                idle: list[Arena] = []
                described = (shown if holds else plan).describe
                yield Wave(jobs.tolist(), partial(solve, idle), at_once, described)
                idle.clear()

    def _solve(self, index: int, solver: Solver) -> Iterator[Solved]:
        samples, y = self.problems.by_side(index)
        entries = self.problems.coef_rows(index, y), samples
        weights = self.problems.weights_of(index, samples, y)
        task = Task(solver, self.progress.task(), samples, y, weights)
        if isinstance(self.earlier, dict):
            task.earlier = self.earlier.get(index)
        elif self.earlier is not None:
            task.earlier = self.earlier[entries]
        model = self.formulation.fit(task)
        solution = model.solution
        if isinstance(self.earlier, dict) and solution:
            self.earlier[index] = solution
        is_empty = model.status == Status.TIME_LIMIT and not model.coef.any()
        if is_empty and not isinstance(self.problems, Targets):
            return  # so that it gets a stand-in
        self.coef[entries] = model.coef
        self.intercept[index] = model.intercept
        if model.weights is not None:
            self.weights[index] = model.weights
        self.report.record(index, model.gap, model.objective, model.steps, model.status)
        self.report.epsilon[index] = model.epsilon
        if solution and self.problems.is_calibrated:
            yield self._for_calibration(index, task, solution)

    def _for_calibration(self, index: int, task: Task, solution: Solution) -> Solved:
        solution = replace(solution, kernel_rows={})  # they fill on demand, so cannot be shared
        problem = solution.problem
        terms = Terms(problem.target, problem.lower, problem.upper, solution.variables.beta)

        def margins(of: Solution) -> Floats:
            return (problem.target - of.variables.gradient + of.variables.threshold(0))[None]

        def without(held_out: Mask) -> tuple[Floats, Indices]:
            fold = replace(problem, **terms.without(held_out[0])._asdict(), is_warm=True)
            result = solve_within_precision(task.solver, fold, self.progress.task(), solution)
            return margins(result), np.array([result.status])

        return Solved(
            np.array([index]),
            task.samples[None],
            task.y[None],
            lambda: margins(solution),
            without,
            task.solver.plan.side_by_side,
        )


def as_fit(matrix: KernelMatrix, problems: Problems, duals: Duals) -> Fit:
    kernel, X, gram = matrix
    groups = duals.support(problems)
    shape = tuple(X.shape) if hasattr(X, "shape") else (len(X),)
    support = Support(np.concatenate(groups), np.array([len(group) for group in groups]), shape)
    expansion = KernelExpansion(
        Basis.of_samples(kernel, X, support.indices),
        duals.coef.take(support.indices, axis=1),
        duals.intercept,
        support.bounds if problems.is_packed else None,
        support,
    )
    if kernel._is_linear:
        expansion = _with_weights(expansion, gram.layout, duals.weights)
    return Fit(Model(expansion, problems.classes(duals.sigmoids)), duals.report)


def _with_weights(
    expansion: KernelExpansion, layout: Layout | None, known: dict[int, Floats]
) -> KernelExpansion:
    """Sum a linear model in the layout that it was fitted in, and undo that layout's centre.

    Weights that would dwarf the vectors are left out, unless they have digits that those lack.
    """
    vectors = expansion.vectors
    is_sparse = sparse.issparse(vectors)
    centre = None
    if layout is not None:
        centre = layout.centre
        vectors = layout.narrowed(vectors)
        vectors = vectors.toarray() if is_sparse and not layout.from_sparse else vectors
    as_fitted = replace(expansion, basis=Basis(expansion.kernel, vectors))
    if not (known or expansion.has_few_weights() or as_fitted.is_far_out(centre)):
        if centre is None:
            return expansion
        shift = expansion.weighted_sums(expansion.coef, (vectors @ centre)[None])[:, 0]
        return replace(expansion, intercept=expansion.intercept - shift)
    weights = as_fitted.linear_weights(centre)
    if known:
        weights = weights.tolil() if sparse.issparse(weights) else weights
        for index, own in known.items():
            weights[index] = own
    intercept = expansion.intercept if centre is None else expansion.intercept - weights @ centre
    if is_sparse:
        weights = sparse.csr_array(weights if layout is None else layout.widened(weights))
    return replace(expansion, intercept=intercept, weights=weights)
