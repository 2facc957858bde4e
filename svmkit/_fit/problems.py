"""The binary problems that a fit consists of: one for each target or label, or a scheme's."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from svmkit._fit.calibration import assign_folds
from svmkit._fit.labels import Labels, LabelSets
from svmkit._model import packed
from svmkit._model.model import Classes, Indicator
from svmkit._model.schemes import Multilabel, Scheme
from svmkit._typing import Floats, Indices, SchemeName

_CERTAIN = -1000.0  # a sigmoid's slope, with which margins of -1 and +1 give exactly 0 and 1


class Problems(ABC):
    """Each problem is on some of the samples that have weight."""

    #: Of shape (n_samples,). `weights` include the classes' factors, and `sample_weight` do not.
    weights: Floats
    sample_weight: Floats
    #: Each problem's margin if it needs no fit, because one side has no weight. Otherwise zero.
    constants: Floats
    #: The problems that need a fit.
    fitted: Indices
    #: Each sample's calibration fold, if probabilities are wanted and all problems share folds.
    folds: Indices | None = None
    #: Whether the problems are pairs of more than two classes, each on samples of its own.
    is_packed = False

    def __len__(self) -> int:
        return len(self.constants)

    @cached_property
    def samples(self) -> Indices:
        return self.weights.nonzero()[0]

    @property
    def members(self) -> list[Indices]:
        """The samples in the groups that a model's support vectors are sorted into."""
        return [self.samples]

    @property
    def n_coef_rows(self) -> int:
        """The rows in a matrix of coefficients that has a column for each sample."""
        return len(self)

    @property
    def is_calibrated(self) -> bool:
        return self.folds is not None

    @property
    def imbalance(self) -> int:
        """About the samples for each one on a problem's smaller side, if there are several."""
        return len(self.fitted)

    def uncalibrated(self) -> Self:
        """Return the same problems without their folds."""
        plain = copy.copy(self)
        plain.folds = None
        return plain

    def folds_of(self, index: int) -> Indices:
        """Return each sample's calibration fold in a problem."""
        assert self.folds is not None
        return self.folds

    def weights_of(self, index: int, samples: Indices, y: Floats) -> Floats:
        """Return the weights that a problem gives to its samples, which have these targets."""
        return self.weights[samples]

    def coef_rows(self, index: Indices | int, y: Floats) -> Indices | int:
        """Return the rows for problem `index`'s coefficients, of samples with these targets."""
        return index

    @abstractmethod
    def ascending(self, index: int) -> tuple[Indices, Floats]:
        """Return a problem's samples in ascending order, and their targets."""

    def by_side(self, index: int) -> tuple[Indices, Floats]:
        """Return the same, but in a classification with the positive samples first."""
        return self.ascending(index)

    def classes(self, sigmoids: Floats | None) -> Classes | None:
        """Return how the fitted margins become labels, in a classification."""
        return None


class Targets(Problems):
    """A regression on y, of shape (n_samples,) or (n_samples, n_targets).

    A one-class fit has targets of zero.
    """

    def __init__(self, y: Floats, sample_weight: Floats) -> None:
        self.y = y
        self.weights = self.sample_weight = sample_weight
        n_targets = 1 if y.ndim == 1 else y.shape[1]
        self.constants = np.zeros(n_targets)
        self.fitted = np.arange(n_targets)

    @property
    def imbalance(self) -> int:
        return min(len(self), 2)

    def ascending(self, index: int) -> tuple[Indices, Floats]:
        y = self.y if self.y.ndim == 1 else self.y[:, index]
        return self.samples, y[self.samples]


class ClassProblems(Problems):
    """Targets are +1 and -1. With `random`, the samples are dealt to calibration folds."""

    def __init__(
        self,
        labels: Labels,
        scheme: SchemeName,
        break_ties: bool = False,
        random: np.random.RandomState | None = None,
    ) -> None:
        self.labels = labels
        self.scheme = Scheme(scheme, labels.totals > 0)
        self.break_ties = break_ties
        self.weights = labels.weights
        self.sample_weight = labels.sample_weight
        self.is_packed = self.scheme.is_pairwise and self.scheme.n_classes > 2
        if random is not None:
            self.folds = assign_folds(self.members, len(self.weights), random)

    def __len__(self) -> int:
        return self.scheme.n_models

    @cached_property
    def constants(self) -> Floats:  # type: ignore[override]
        positive, negative = self.scheme.side_totals(self.labels.totals)
        return (positive > 0) * 1.0 - (negative > 0)  # a class without weight loses everywhere

    @cached_property
    def fitted(self) -> Indices:  # type: ignore[override]
        positive, negative = self.scheme.side_totals(self.labels.totals)
        return np.minimum(positive, negative).nonzero()[0]

    @cached_property
    def members(self) -> list[Indices]:
        codes = self.labels.codes
        samples = self.samples[codes[self.samples].argsort(kind="stable")]
        bounds = codes[samples].searchsorted(np.arange(self.scheme.n_classes + 1))
        return [samples[start:stop] for start, stop in pairwise(bounds.tolist())]

    @property
    def n_coef_rows(self) -> int:
        return self.scheme.n_classes - self.scheme.is_pairwise

    def coef_rows(self, index: Indices | int, y: Floats) -> Indices | int:
        if not self.is_packed:
            return index
        first, last = (side[index] for side in packed.pairs(self.scheme.n_classes))
        _, against_later, against_earlier = packed.lookup(self.scheme.n_classes)
        return np.where(y > 0, against_later[last], against_earlier[first])

    def ascending(self, index: int) -> tuple[Indices, Floats]:
        samples = np.sort(self.by_side(index)[0], kind="stable") if self.is_packed else self.samples
        return samples, 2.0 * (self.labels.codes[samples] == self.scheme.positive[index]) - 1

    def by_side(self, index: int) -> tuple[Indices, Floats]:
        members = self.members
        own = self.scheme.positive[index]
        others = members[:own] + members[own + 1 :] if not self.is_packed else []
        others = others or [members[packed.pairs(len(members))[1][index]]]
        samples = np.concatenate([members[own], *others])
        y = np.ones(len(samples))
        y[len(members[own]) :] = -1
        return samples, y

    def classes(self, sigmoids: Floats | None) -> Classes:
        factors = self.labels.class_weight
        return Classes(
            self.labels.classes, self.scheme, factors, self.break_ties, sigmoids, factors.copy()
        )


class LabelProblems(Problems):
    """For each label, the samples with it (+1) against those without (-1).

    The classes' factors differ by label, so they are in `weights_of` and not in `weights`.
    """

    def __init__(self, labels: LabelSets, random: np.random.RandomState | None = None) -> None:
        self.labels = labels
        self.weights = self.sample_weight = labels.sample_weight
        negative, positive = labels.counts.T
        self.constants = (positive > 0) * 1.0 - (negative > 0)
        self.fitted = np.minimum(positive, negative).nonzero()[0]
        self._random = copy.deepcopy(random)
        if random is not None:
            random.random_sample()  # so that the next fit with this generator gets other folds

    @property
    def is_calibrated(self) -> bool:
        return self._random is not None

    def uncalibrated(self) -> Self:
        plain = copy.copy(self)
        plain._random = None
        return plain

    @property
    def imbalance(self) -> int:
        return round(len(self.samples) / self.labels.counts[self.fitted].min(axis=1).mean())

    @property
    def majority(self) -> Floats:
        """The target of each label's heavier side."""
        negative, positive = self.labels.totals.T
        # "balanced" makes the sides equal but for rounding, and then the larger one is the guess.
        is_even = np.isclose(negative, positive)
        return 2.0 * np.where(is_even, self.labels.counts.argmax(axis=1), positive > negative) - 1

    def folds_of(self, index: int) -> Indices:
        """Each label is stratified by itself, from the same state whichever thread comes first."""
        assert self._random is not None
        samples, y = self.ascending(index)
        sides = [samples[y < 0], samples[y > 0]]
        return assign_folds(sides, len(self.weights), copy.deepcopy(self._random))

    def weights_of(self, index: int, samples: Indices, y: Floats) -> Floats:
        negative, positive = self.labels.class_weight[index]
        return self.weights[samples] * np.where(y > 0, positive, negative)

    def ascending(self, index: int) -> tuple[Indices, Floats]:
        positives = self.labels.positives
        y = np.full(len(self.weights), -1.0)
        y[positives.indices[positives.indptr[index] : positives.indptr[index + 1]]] = 1
        return self.samples, y[self.samples]

    def by_side(self, index: int) -> tuple[Indices, Floats]:
        samples, y = self.ascending(index)
        order = np.concatenate([np.flatnonzero(y > 0), np.flatnonzero(y < 0)])
        return samples[order], y[order]

    def classes(self, sigmoids: Floats | None) -> Indicator:
        if sigmoids is not None:
            sigmoids = np.where(self.constants, [[_CERTAIN], [0.0]], sigmoids)
        return Indicator(
            np.arange(len(self)),
            Multilabel.of(len(self)),
            self.labels.class_weight,
            sigmoids=sigmoids,
            is_sparse=self.labels.is_sparse,
        )
