"""Poses the pairs of small classes as arrays of plain problems, for the compiled batch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from svmkit._dual.batch import Batch, RunRows
from svmkit._dual.problem import objective
from svmkit._fit.calibration import Solved
from svmkit._fit.driver import Report, Wave
from svmkit._fit.formulations import Classification, Terms
from svmkit._fit.problems import ClassProblems
from svmkit._fit.progress import Progress
from svmkit._gram.base import Gram
from svmkit._model import packed
from svmkit._monitor import Status
from svmkit._plan.dual import POLISH, POLISH_UP_TO, Route, Settings
from svmkit._plan.pairs import plan_batches, split_batch
from svmkit._typing import Floats, Indices, Mask, Reals

# Beside the kernel's values. A margin that the solution decides is left to the general solver below
# this, because it may turn out to be zero.
_LEAST_MARGIN = 1e-4
_KNOWN_MARGIN = (
    100  # times `tol`, from which a solve to `tol` has found it to within a few per cent
)
_UNSOLVED = Status.UNSOLVED.value  # NumPy takes microseconds to convert an enum


class _Group(NamedTuple):
    """Some classes, with their samples in one run each."""

    classes: Indices
    samples: Indices
    starts: Indices
    sizes: Indices
    noise: Floats  # each class's largest rounding of a kernel value
    block: Reals


class _Pairs(NamedTuple):
    """Arrays by sample have shape (n_pairs, width), as in `Solved`."""

    problems: Indices
    samples: Indices
    y: Floats
    sizes: Indices
    noise: Floats
    batch: Batch


class PairBatches:
    def __init__(
        self, gram: Gram, formulation: Classification, problems: ClassProblems, settings: Settings
    ) -> None:
        self.gram = gram
        self.formulation = formulation
        self.problems = problems
        self.tol = settings.tol
        # In this order, the earlier class of each pair is its positive side.
        self.members = problems.members if problems.is_packed else problems.members[::-1]
        self.sizes = np.array([len(samples) for samples in self.members])
        self.plan = plan_batches(gram.costs, self.sizes, settings)

    def waves(
        self, coef: Floats, intercept: Floats, report: Report, progress: Progress
    ) -> Iterator[Wave]:
        """Yield the wave that fills in these arrays, for the pairs that are quick to solve."""
        if not self.plan.groups or not self.formulation.is_bounded:
            return
        at_once = None if self.plan.is_parallel else 1
        groups = self.gram.workers.map(self._group, self.plan.groups, at_once)

        def solve(job: tuple[int, int]) -> Iterator[Solved]:
            for pairs in self._pairs(groups[job[0]], groups[job[1]]):
                if progress.is_late():
                    return
                if solved := self._solve(pairs, coef, intercept, report):
                    yield solved
                progress.advance(len(pairs.problems) * progress.n_tasks / len(intercept), "batches")

        jobs = [(left, right) for left in range(len(groups)) for right in range(left, len(groups))]
        yield Wave(jobs, solve, at_once, lambda: f"float64 kernel values held; {Route.BATCH.value}")

    def _group(self, classes: Indices) -> _Group:
        samples = np.concatenate([self.members[c] for c in classes])
        sizes = self.sizes[classes]
        starts = sizes.cumsum() - sizes
        noise = np.maximum.reduceat(self.gram.noise_scale(samples), starts) ** 2
        return _Group(classes, samples, starts, sizes, noise, self.gram.square(samples, False))

    def _pairs(self, left: _Group, right: _Group) -> Iterator[_Pairs]:
        cross = left.block
        if left is right:
            firsts, lasts = packed.pairs(len(left.classes))
        else:
            cross = self.gram.symmetric_block(right.samples, left.samples, float32=False)
            firsts, lasts = np.indices((len(left.classes), len(right.classes))).reshape(2, -1)
        both = np.concatenate([left.samples, right.samples])
        sizes = left.sizes[firsts] + right.sizes[lasts]
        for part in split_batch(sizes):
            first = firsts[part]
            last = lasts[part]
            size = sizes[part]
            runs = np.array(
                [left.starts[first], left.sizes[first], right.starts[last], right.sizes[last]]
            )
            start = runs[0, :, None]
            split = runs[1, :, None]
            second = runs[2, :, None]
            column = np.arange(size.max())
            is_first = column < split
            y = 2.0 * is_first - (column < size[:, None])
            index = column + np.where(is_first, start, len(left.samples) + second - split)
            noise = np.maximum(left.noise[first], right.noise[last])
            yield _Pairs(
                packed.pair_index(left.classes[first], right.classes[last], len(self.members)),
                both.take(index, mode="clip"),
                y,
                size,
                noise,
                Batch(RunRows(left.block, cross, right.block, runs.T.copy(), len(column)), noise),
            )

    def _solve(
        self, pairs: _Pairs, coef: Floats, intercept: Floats, report: Report
    ) -> Solved | None:
        """Fill in the arrays, and return what calibration needs, if there is any."""
        formulation = self.formulation
        problems, samples, y, sizes, _, batch = pairs
        is_used = y != 0
        weights = self.problems.weights[samples] * is_used
        terms = formulation.terms(y, weights)
        goal = np.full(len(y), self.tol)
        steps = np.zeros(len(y))
        if formulation.fixes_both_sums:
            terms, goal, steps = self._roughly_solved(pairs, terms, weights)
        polishes = self.plan.polishes & (sizes <= POLISH_UP_TO)
        aim = np.where(polishes, POLISH * goal, goal)
        beta, gradient, (gap, more_steps, *thresholds) = batch.solve(
            *terms, formulation.fixes_both_sums, goal, aim
        )
        margin = formulation.margin(*thresholds)
        is_solved = (margin > 0) & (gap <= self.tol * np.minimum(1, margin))
        margin[~is_solved] = 1
        value = objective(terms.target, beta, gradient) / margin / margin
        report.record(problems, gap, value, steps + more_steps, ~is_solved * _UNSOLVED)
        intercept[problems] = formulation.intercept(*thresholds) / margin
        margin = margin[:, None]
        rows = self.problems.coef_rows(problems[:, None], y)
        coef.put((rows * coef.shape[1] + samples)[is_used], (beta / margin)[is_used])
        if self.problems.folds is None:
            return None
        terms, gradient = terms._replace(start=beta).as_c_svc(y, gradient, margin)

        def without(held_out: Mask) -> tuple[Floats, Indices]:
            goal = np.where(held_out.any(axis=1), self.tol, np.nan)
            _, gradient, (gap, _, threshold, _) = batch.solve(
                *terms.without(held_out), False, goal, goal
            )
            return y - gradient + threshold[:, None], ~(gap <= goal) * _UNSOLVED

        return Solved(
            problems, samples, y, lambda: y - gradient + intercept[problems, None], without
        )

    def _roughly_solved(
        self, pairs: _Pairs, terms: Terms, weights: Floats
    ) -> tuple[Terms, Floats, Floats]:
        """Find the margin that `tol` is a share of. Return a start, the goal and the steps."""
        goal = np.full(len(weights), self.tol)
        steps = np.zeros(len(weights))
        for _ in range(2):
            beta, _, (_, taken, *thresholds) = pairs.batch.solve(*terms, True, goal, goal)
            terms = terms._replace(start=beta)
            steps += taken
            margin = self.formulation.margin(*thresholds)
            if margin.min() > _KNOWN_MARGIN * self.tol:
                break
            goal = self.tol * np.fmin(1, np.fmax(margin, _LEAST_MARGIN))
        mean_weight = weights.sum(axis=1) / pairs.sizes
        is_clear = margin > _LEAST_MARGIN * pairs.noise * mean_weight
        return terms, np.where(is_clear, self.tol * np.minimum(1, 0.9 * margin), np.nan), steps
