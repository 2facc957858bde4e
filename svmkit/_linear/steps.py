"""Newton steps: the minimum of the quadratic model of a smooth loss, plus the penalty."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from svmkit._data.design import Design
from svmkit._gram.kernel_rows import BlockRows
from svmkit._linear import coordinate
from svmkit._linear.penalty import Penalty
from svmkit._qp.active_set import ActiveSet
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats, Matrix

LARGEST_DIRECT = 2000  # weights for which the Hessian is formed and factorised
_DAMPING = 1e-8
_LASSO_SWEEPS = 60
_SMALL_LASSO = 100
_SIZE_SAMPLES = 2000  # from which the features' sizes are estimated, well within a factor of two
_HESSIAN_OPERATIONS = 1e9  # between two looks at the clock: some tenths of a second


class _Overdue(Exception):
    """Time ran out while a Hessian was being formed."""


class Tally:
    """A linear function of row weights, updated for only the rows that changed, if they are few."""

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self._function = function
        self._last: tuple[Floats, Floats] | None = None

    def of(self, weights: Floats) -> Floats:
        """Return the function's value, which the caller must not change."""
        if self._last is not None:
            earlier, total = self._last
            if 2 * np.count_nonzero(weights != earlier) <= np.count_nonzero(weights != 0):
                total += self._function(weights - earlier)
                self._last = weights, total
                return total
        self._last = weights, self._function(weights)
        return self._last[1]


class Stepper:
    """Steps for one design and penalty."""

    def __init__(self, design: Design, penalty: Penalty, is_overdue: Callable[[], bool]) -> None:
        self.design = design
        self.penalty = penalty
        self._is_overdue = is_overdue
        self._ridge = penalty.curvature(design.width)
        self._hessians = Tally(partial(_hessian, design, is_overdue=is_overdue))
        self._steps = 0

    def step(self, w: Floats, pull: Floats, curvature: Floats, rough: float) -> Floats:
        """Return the step from w. Iterative methods leave a share `rough` of the gradient."""
        descent = pull - self._ridge * w
        ridge = self._ridge
        if not ridge.all():
            # A weight that nothing holds gets a long step rather than an endless one. The hold
            # keeps rounding out of flat directions, and is loosened if the solve drags on.
            damping = max(_DAMPING * 0.5 ** max(0, self._steps - 10), 1e-14)
            ridge = np.where(ridge, ridge, damping * (curvature.max() or 1) * self._feature_sizes)
        self._steps += 1
        if self.penalty.l1:
            with suppress(_Overdue):
                return self._lasso_step(w[0], descent[0], curvature[0], ridge, rough)[None]
            return np.zeros_like(w)
        if w.size <= LARGEST_DIRECT or self.design.is_computed:
            with suppress(_Overdue):  # then one conjugate gradient is the step
                if len(w) == 1:
                    hessian = self._hessians.of(curvature[0]).copy()
                else:
                    hessian = _coupled_hessian(self.design, curvature, self._is_overdue)
                return _solve(hessian, np.tile(ridge, len(w)), descent.ravel()).reshape(w.shape)
        return _conjugate_gradients(self.design, descent, curvature, ridge, rough, self._is_overdue)

    @cached_property
    def _feature_sizes(self) -> Floats:
        """The mean square of each column, roughly; a column that seems empty gets the least."""
        sample = self.design.take(scattered(self.design.n_samples, _SIZE_SAMPLES))
        sizes = sample.squares(np.full(sample.n_samples, 1 / sample.n_samples))
        return np.maximum(sizes, sizes[sizes > 0].min(initial=1))

    def _lasso_step(
        self, w: Floats, descent: Floats, weights: Floats, ridge: Floats, rough: float
    ) -> Floats:
        """Solve the model for the weights in use and the features that most want to join."""
        l1 = np.where(np.arange(len(w)) < self.penalty.size, self.penalty.l1, 0)
        excess = np.where(w == 0, np.abs(descent) - l1, np.abs(descent - np.sign(w) * l1))
        in_play = (w != 0) | (l1 == 0)
        urgency = np.where(in_play, np.inf, excess / np.sqrt(self._feature_sizes))
        chosen = np.flatnonzero(urgency > 0)
        room = 2 * np.count_nonzero(in_play) + 20
        if len(chosen) > room:
            chosen = np.sort(chosen[np.argpartition(-urgency[chosen], room)[:room]])
        step = np.zeros(len(w))
        if not len(chosen):
            return step
        model = w[chosen], descent[chosen], ridge[chosen], l1[chosen]
        if len(w) <= LARGEST_DIRECT and (len(w) <= _SMALL_LASSO or 3 * len(chosen) > len(w)):
            hessian = self._hessians.of(weights)[np.ix_(chosen, chosen)]
        else:
            rows = np.flatnonzero(weights)
            block = self.design.take(rows).columns(chosen)
            if len(chosen) > _SMALL_LASSO:
                goal = rough * excess[chosen].max()
                step[chosen], solved = self._lasso_by_sweeps(block, weights[rows], *model, goal)
                if solved or len(chosen) > LARGEST_DIRECT:
                    return step
            hessian = np.zeros((len(chosen),) * 2)
            if len(rows):
                part = Design.of(block, np.arange(len(rows)), 0, self.design.workers)
                hessian = _hessian(part, weights[rows], self._is_overdue)
        step[chosen] = self._lasso_by_active_set(hessian, *model)
        return step

    def _lasso_by_sweeps(
        self,
        block: Matrix,
        weights: Floats,
        w: Floats,
        descent: Floats,
        ridge: Floats,
        l1: Floats,
        goal: float,
    ) -> tuple[Floats, bool]:
        # One empty sample keeps the design from having no columns.
        scaled = sparse.diags_array(np.sqrt(weights)) @ sparse.csr_array(block)
        by_feature = sparse.vstack([scaled, sparse.csr_array((1, len(w)))]).T.tocsr()
        design = Design.of(by_feature, np.arange(len(w)), 0, self.design.workers)
        x = w[None].copy()
        change = np.zeros((1, design.width))
        sweeper = coordinate.Box(
            design.held, x, change, descent + ridge * w, -np.inf, np.inf, ridge, l1
        )
        for _ in range(_LASSO_SWEEPS // 4):
            if sweeper.sweep(goal, 4 * len(w))[1] <= goal or self._is_overdue():
                return x[0] - w, True
        return x[0] - w, False

    def _lasso_by_active_set(
        self, upper: Floats, w: Floats, descent: Floats, ridge: Floats, l1: Floats
    ) -> Floats:
        """A lasso is the kernel solver's problem without its fixed sum."""
        hessian = upper + np.triu(upper, 1).T + np.diag(ridge)
        size = int(np.count_nonzero(l1))
        # The free intercept follows the other weights, and is eliminated.
        coupling = hessian[size:, :size] / hessian.diagonal()[size:, None]
        reduced = hessian[:size, :size] - hessian[:size, size:] @ coupling
        table = np.full((4, size), np.inf)
        table[0] = w[:size]
        table[1] = descent[:size] - descent[size:] @ coupling
        table[2] = -np.inf
        if size:
            variables = Variables(table, np.arange(size), size, self.penalty.l1)
            solver = ActiveSet(variables, BlockRows(reduced), keeps_sums=False)
            for _ in range(100):
                steps, gap = solver.take_steps(1e-12 * self.penalty.l1, size // 5 + 5, np.inf)
                if gap <= 1e-12 * self.penalty.l1 or not steps or self._is_overdue():
                    break
        step = table[0] - w[:size]
        return np.concatenate([step, descent[size:] / hessian.diagonal()[size:] - coupling @ step])


def _hessian(design: Design, weights: Floats, is_overdue: Callable[[], bool]) -> Floats:
    """Return `design.outer(weights)`, in parts between which the time limit can end it."""
    operations = min(design.per_row**2, design.width**2 / 8) / 2 + design.per_row
    count = int(_HESSIAN_OPERATIONS / operations) + 1
    if design.n_samples <= count:
        return design.outer(weights)
    used = np.flatnonzero(weights)
    total = design.take(used[:count]).outer(weights[used[:count]])
    for start in range(count, len(used), count):
        if is_overdue():
            raise _Overdue
        part = used[start : start + count]
        total += design.take(part).outer(weights[part])
    return total


def _coupled_hessian(design: Design, curvature: Floats, is_overdue: Callable[[], bool]) -> Floats:
    if is_overdue():
        raise _Overdue
    rows = np.flatnonzero(curvature.any(axis=0))
    design = design.take(rows)
    curvature = curvature[:, rows]
    k = len(curvature)
    width = design.width
    shares = curvature / curvature.sum(axis=0)
    hessian = np.zeros((k, width, k, width))
    for a, b in combinations_with_replacement(range(k), 2):
        if is_overdue():
            raise _Overdue
        block = _hessian(design, curvature[a] * ((a == b) - shares[b]), is_overdue)
        hessian[a, :, b] = block + np.triu(block, 1).T
    return hessian.reshape(k * width, -1)


def _solve(upper: Floats, ridge: Floats, descent: Floats) -> Floats:
    """Cholesky, with as much more on the diagonal as rounding makes necessary."""
    diagonal = np.maximum(upper.diagonal(), 0) + ridge
    jitter = 1e-15
    while True:
        np.fill_diagonal(upper, diagonal * (1 + jitter))
        _, step, failed = lapack.dposv(upper.T, descent, lower=1)
        if not failed:
            return step
        if jitter > 1:
            return descent / diagonal
        jitter *= 100


def _conjugate_gradients(
    design: Design,
    descent: Floats,
    curvature: Floats,
    ridge: Floats,
    rough: float,
    is_overdue: Callable[[], bool],
) -> Floats:
    rows = np.flatnonzero(curvature.any(axis=0))
    design = design.take(rows)
    weights = curvature.take(rows, axis=1)
    diagonal = np.stack([design.squares(line) for line in weights])
    # With few rows the Hessian is the ridge plus a low rank, a structure that scaling would spoil.
    scaling = ridge + diagonal * (1 if len(rows) > design.width else 0.01)

    def times_hessian(vector: Floats) -> Floats:
        z = design.times(vector)
        if len(z) > 1:
            z -= (z * weights).sum(axis=0) / weights.sum(axis=0)
        return design.combination(weights * z) + ridge * vector

    step = np.zeros_like(descent)
    residual = descent.copy()
    direction = residual / scaling
    size = np.vdot(residual, direction)
    enough = rough * rough * size
    for _ in range(min(1000, 2 * int(np.count_nonzero(weights)) + 20)):
        if size <= enough:
            break
        image = times_hessian(direction)
        length = size / np.vdot(direction, image)
        step += length * direction
        if is_overdue():
            break
        residual -= length * image
        scaled = residual / scaling
        previous = size
        size = np.vdot(residual, scaled)
        direction = scaled + size / previous * direction
    return step
