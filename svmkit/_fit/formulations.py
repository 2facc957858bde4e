"""The SVM formulations, each as an instance of the one dual problem."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg

from svmkit._dual.precision import FLOAT64_ROUNDOFF
from svmkit._dual.problem import Homogeneous, Problem, Solution
from svmkit._fit.limits import check_nu_feasible
from svmkit._fit.problems import ClassProblems, LabelProblems, Problems
from svmkit._fit.task import Task
from svmkit._gram.base import Gram
from svmkit._monitor import Status
from svmkit._qp.variables import Variables
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices, Mask

# nu-SVC's margin must be this many times the rounding in its gradient.
_CLEAR_MARGIN = 1e4
# In terms of the equivalent C times the kernel's spread: where nu counts as leaving no margin, and
# the model that then stands in.
_HARDEST = 1e7
_NEARLY_HARD = 1e3
_CLEAR_OF_TOL = 0.01  # the share of `tol` up to which rounding does not slow a solve
_WILD = 20  # median deviations, which is more than normal targets span
_CUT_SHORT = (Status.STEP_LIMIT, Status.TIME_LIMIT)
_NO_TUBE = (
    "C=inf asks for every target to lie within epsilon of the fit, which this kernel cannot "
    "achieve within float64 precision. Use a finite C, or a larger epsilon."
)


@dataclass(slots=True)
class BinaryModel:
    """A solved binary problem, with one coefficient for each of its samples."""

    coef: Floats
    intercept: float
    gap: float
    objective: float
    steps: int
    status: Status
    #: For a classifier, as the C-SVC problem that has this decision function.
    solution: Solution | None
    weights: Floats | None  # as in `Solution`
    epsilon: float = math.nan  # of nu-SVR, which finds it

    @classmethod
    def of(cls, solution: Solution, coef: Floats | None = None) -> BinaryModel:
        variables = solution.variables
        intercept = variables.threshold(0)
        if variables.split < variables.size:
            intercept = Classification.intercept(intercept, variables.threshold(1))
        return cls(
            variables.beta if coef is None else coef,
            intercept,
            solution.gap,
            solution.objective,
            solution.steps,
            solution.status,
            solution,
            solution.weights,
        )


class Terms(NamedTuple):
    """Those of one classification `Problem`, or of many. Arrays have shape (..., n_samples)."""

    target: Floats
    lower: Floats
    upper: Floats
    start: Floats

    def as_c_svc(self, y: Floats, gradient: Floats, margin: Floats) -> tuple[Terms, Floats]:
        """Return the C-SVC problem that `start` solves when divided by its margin, and gradient."""
        rescaled = Terms(y, self.lower / margin, self.upper / margin, self.start / margin)
        return rescaled, (gradient - self.target) / margin + y

    def without(self, held_out: Mask) -> Terms:
        """Return a C-SVC problem with some samples fixed at zero, and a start near this one.

        The held-out samples stay in the problem, so a solver keeps their margins up to date.
        """
        lower, upper, start = (np.where(held_out, 0, values) for values in self[1:])
        return Terms(self.target, lower, upper, summing_to_zero(start))


def summing_to_zero(beta: Floats) -> Floats:
    """Empty as few samples of the heavier side as restore each problem's sum of zero."""
    excess = beta.sum(axis=-1, keepdims=True)
    sign = np.copysign(1, excess)
    sizes = np.maximum(sign * beta, 0)
    kept = np.clip(sizes.cumsum(axis=-1) - sign * excess, 0, sizes)
    return np.where(sizes > 0, sign * kept, beta)


class Formulation(ABC):
    #: Whether the coefficients sum to zero.
    sums_to_zero: ClassVar[bool] = True
    variables_per_sample: ClassVar[int] = 1

    @abstractmethod
    def fit(self, task: Task) -> BinaryModel:
        """State the task as a `Problem`, have the task solve that, and read off the model."""

    def check(self, problems: Problems) -> None:  # noqa: B027
        """Raise if these problems have no solution."""

    def constant(self, y: Floats) -> float:
        """Return the margin of a model without support vectors, if there is time for no other."""
        return float(np.median(y))


class Boxed(Formulation):
    """Its box is C times each sample's weight, and the coefficients sum to zero.

    Nothing else depends on the other samples, so batches of folds and paths of C can pose it.
    """

    C: float
    epsilon: float

    @abstractmethod
    def terms(self, y: Floats, weights: Floats) -> Terms:
        """State one problem, or an array of them. A sample without weight is padding."""

    def unit(self, y: Floats) -> float:
        """Return the `Problem.unit` for these targets."""
        return 1.0


class Classification(Formulation):
    """Its methods but `fit` take one problem, or an array of them for the compiled batch."""

    #: Whether each side keeps its own sum. The solution then decides the margin.
    fixes_both_sums: ClassVar[bool] = False

    @property
    def is_bounded(self) -> bool:
        return True

    @abstractmethod
    def terms(self, y: Floats, weights: Floats) -> Terms:
        """State the problem for labels +1 and -1. Samples with y = 0 and no weight are padding."""

    @staticmethod
    def margin[Threshold: (float, Floats)](positive: Threshold, negative: Threshold) -> Threshold:
        """Return the decision value on the margin, given the thresholds of both sides."""
        return 0 * positive + 1

    @staticmethod
    def intercept[Threshold: (float, Floats)](
        positive: Threshold, negative: Threshold
    ) -> Threshold:
        return (positive + negative) / 2


@dataclass
class CSvc(Classification, Boxed):
    C: float
    epsilon = 0.0

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.C)

    def terms(self, y: Floats, weights: Floats) -> Terms:
        box = y * (self.C * weights)
        return Terms(y, np.minimum(box, 0), np.maximum(box, 0), np.zeros(y.shape))

    def fit(self, task: Task) -> BinaryModel:
        problem = Problem(task.samples, *self.terms(task.y, task.weights), split=len(task.y))
        return BinaryModel.of(task.solve(problem))


@dataclass
class NuSvc(Classification):
    nu: float
    fixes_both_sums = True

    def check(self, problems: Problems) -> None:
        assert isinstance(problems, ClassProblems | LabelProblems)
        check_nu_feasible(self.nu, problems)

    def terms(self, y: Floats, weights: Floats) -> Terms:
        half = self.nu * weights.sum(axis=-1, keepdims=True) / 2
        start = _filled(weights * (y > 0), half) - _filled(weights * (y < 0), half)
        box = y * weights
        return Terms(np.zeros(y.shape), np.minimum(box, 0), np.maximum(box, 0), start)

    @staticmethod
    def margin[Threshold: (float, Floats)](positive: Threshold, negative: Threshold) -> Threshold:
        return (negative - positive) / 2

    def fit(self, task: Task) -> BinaryModel:
        y = task.y
        weights = task.weights
        size = _kernel_spread(task.solver.gram, task.samples) * float(weights.mean())
        least = size / _HARDEST * min(1, self.nu * weights.sum() / 2 / weights.mean())
        terms = self.terms(y, weights)
        problem = Problem(task.samples, *terms, split=int(np.count_nonzero(y > 0)))
        problem.homogeneous = Homogeneous(
            lambda variables: self.margin(variables.threshold(0), variables.threshold(1)),
            lambda variables, gap: _most_nu_margin(variables, gap) < least,
            least,
        )
        solution = task.solve(problem)
        variables = solution.variables
        margin = problem.unit_at(variables)
        gaps = min(20, 0.9 / task.solver.settings.tol)  # `tol` allows that share of the margin
        noise = max(gaps * solution.gap, _CLEAR_MARGIN * solution.floor)
        if solution.status in _CUT_SHORT:
            margin = margin if margin > 0 else 1.0
        elif problem.is_degenerate(variables, solution.gap) or not margin > noise:
            # The optimum is w = 0, and rescaling it would give noise. Each C has a nu of its own,
            # and a large C has nearly the least nu that does leave a margin.
            model = CSvc(_NEARLY_HARD / size).fit(replace(task, earlier=None))
            model.status = model.status or Status.NU_RAISED
            return model
        terms = Terms(terms.target, variables.lower, variables.upper, variables.beta)
        terms, gradient = terms.as_c_svc(y, variables.gradient, np.array(margin))
        problem = Problem(task.samples, y, terms.lower, terms.upper, 0.0, len(y))
        model = BinaryModel.of(solution, terms.start)
        model.intercept /= margin
        model.objective = model.objective / margin / margin
        model.weights = None if solution.weights is None else solution.weights / margin
        variables = problem.variables(terms.start, gradient)
        model.solution = replace(
            solution,
            problem=problem,
            variables=variables,
            noise=solution.noise / margin,
            lag=solution.lag / margin,
        )
        return model


@dataclass
class OneClass(Formulation):
    nu: float
    sums_to_zero = False

    def constant(self, y: Floats) -> float:
        return 1.0

    def fit(self, task: Task) -> BinaryModel:
        samples = task.samples
        gram = task.solver.gram
        zeros = np.zeros(len(samples))
        start = _filled(task.weights, self.nu * task.weights.sum())
        typical = _median(np.abs(gram.diagonal(samples[scattered(len(samples), 15)])))
        problem = Problem(samples, zeros, zeros, task.weights, start, len(samples))
        problem.homogeneous = Homogeneous(
            lambda variables: abs(variables.threshold(0)),
            lambda variables, gap: _cancels(gram, variables),
            typical * float(start.max()) / _HARDEST,
        )
        solution = task.solve(problem)
        model = BinaryModel.of(solution)
        high, _ = solution.variables.extremes(0)
        if solution.status not in _CUT_SHORT and _cancels(gram, solution.variables):
            # What is left of w is noise, which must not decide who is an outlier.
            noise = float(np.abs(solution.variables.gradient).max()) + solution.floor
            model.intercept = max(_CLEAR_MARGIN * noise, problem.least_unit) or 1.0
            model.status = Status.NO_DIRECTION
        elif solution.status not in _CUT_SHORT and math.isfinite(high):
            # Any offset within the gap is optimal. This one has every sample that is not at its
            # upper bound inside, so that at most a share nu of the samples is flagged.
            offset = max(model.intercept, high)
            model.intercept = offset + 1e-12 * abs(offset) + 4 * solution.floor
        return model


@dataclass
class EpsilonSvr(Boxed):
    C: float
    epsilon: float

    def terms(self, y: Floats, weights: Floats) -> Terms:
        box = self.C * weights
        return Terms(y, -box, box, np.zeros(y.shape))

    def unit(self, y: Floats) -> float:
        return _spread(y)

    def fit(self, task: Task) -> BinaryModel:
        y = task.y
        terms = self.terms(y, task.weights)
        problem = Problem(task.samples, *terms, len(y), self.epsilon, self.unit(y))
        return BinaryModel.of(task.solve(problem, _NO_TUBE))


@dataclass
class QuantileSvr(EpsilonSvr):
    """The pinball loss, doubled so that the median's is that of epsilon-SVR."""

    quantile: float

    def terms(self, y: Floats, weights: Floats) -> Terms:
        box = 2 * self.C * weights
        return Terms(y, (self.quantile - 1) * box, self.quantile * box, np.zeros(y.shape))

    def constant(self, y: Floats) -> float:
        return float(np.quantile(y, self.quantile))


@dataclass
class NuSvr(Formulation):
    C: float
    nu: float
    variables_per_sample = 2

    def fit(self, task: Task) -> BinaryModel:
        samples = task.samples
        y = task.y
        weights = task.weights
        box = self.C * weights
        zeros = np.zeros(len(samples))
        spread = _spread(y)
        scale = task.solver.gram.noise_scale(samples)
        rounding = FLOAT64_ROUNDOFF * scale.mean() * linalg.norm(box * scale)
        if rounding > _CLEAR_OF_TOL * task.solver.settings.tol * min(1, spread):
            # If the tube has no width, the coefficients above and below it would cancel in the sum
            # that nu prescribes, and take all digits with them.
            model = EpsilonSvr(self.C, 0).fit(replace(task, earlier=None))
            assert model.solution is not None
            if np.abs(model.coef).sum() <= self.nu * model.solution.problem.upper.sum():
                return replace(model, solution=None, epsilon=0.0)
        start = _filled(box, self.nu * box.sum() / 2)
        lower = np.concatenate([zeros, -box])
        upper = np.concatenate([box, zeros])
        start = np.concatenate([start, -start])
        twice = np.concatenate([samples, samples]), np.concatenate([y, y])
        problem = Problem(*twice, lower, upper, start, len(y), 0, spread)
        if isinstance(task.earlier, np.ndarray):
            task = replace(task, earlier=np.tile(task.earlier, 2))
        solution = task.solve(problem)
        variables = solution.variables
        above, below = variables.beta.reshape(2, -1)
        epsilon = max((variables.threshold(0) - variables.threshold(1)) / 2, 0.0)
        return replace(BinaryModel.of(solution, above + below), epsilon=epsilon)


def _kernel_spread(gram: Gram, samples: Indices) -> float:
    """Return the typical squared distance between two samples in feature space."""
    block = gram.square(samples[scattered(len(samples), 16)], float32=False)
    distances = np.abs(block.diagonal() + block.diagonal()[:, None] - 2 * block)
    return float(_median(distances.ravel().astype(float)) or distances.max() or 1)


def _filled(capacity: Floats, total: Floats | float) -> Floats:
    """Fill the samples to capacity, in order, until they hold `total`."""
    left = total - (capacity.cumsum(axis=-1) - capacity)
    rounding = 1e-13 * total
    return np.where(left + rounding >= capacity, capacity, np.where(left > rounding, left, 0))


def _median(values: Floats) -> float:
    """As `np.median`, whose overhead would be a tenth of a small fit."""
    middle = (len(values) - 1) // 2, len(values) // 2
    ordered = np.partition(values, middle)
    return float(ordered[middle[0]] + ordered[middle[1]]) / 2


def _spread(y: Floats) -> float:
    """Return the range of the targets, or of most of them if a few are wild."""
    deviations = np.abs(y - _median(y))
    if not deviations.any():
        return 1.0
    return float(min(y.max() - y.min(), _WILD * _median(deviations[deviations > 0])))


def _most_nu_margin(variables: Variables, gap: float) -> float:
    """Estimate the optimum's margin from above.

    It is |w|^2 plus the slacks, over the sum of the coefficients' sizes. |w| only falls, so the gap
    leaves in doubt only the slacks of the variables that are near their bounds.
    """
    beta, gradient, lower, upper = variables.table
    sizes = np.abs(beta)
    is_near_bound = 2 * sizes > upper - lower
    thresholds = np.where(beta > 0, variables.threshold(0), variables.threshold(1))
    slacks = np.maximum(np.sign(beta) * (gradient - thresholds), 0) + 5 * gap
    return float((sizes[is_near_bound] @ slacks[is_near_bound] - beta @ gradient) / sizes.sum())


def _cancels(gram: Gram, variables: Variables) -> bool:
    """Whether |w|^2 is as good as zero beside the squares of the terms that w is the sum of."""
    support = variables.beta.nonzero()[0]
    beta = variables.beta[support]
    squares = beta**2 @ np.abs(gram.diagonal(variables.samples[support]))
    return bool(abs(beta @ variables.gradient[support]) <= squares / _HARDEST)
