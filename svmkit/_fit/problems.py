"""The binary problems that a fit consists of: one for a target, or those of a multiclass scheme."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from itertools import pairwise

import numpy as np

from svmkit._fit.calibration import assign_folds
from svmkit._fit.labels import Labels
from svmkit._model import packed
from svmkit._model.model import Classes
from svmkit._model.schemes import Scheme
from svmkit._typing import Floats, Indices, SchemeName


class Problems(ABC):
    """Each problem is on some of the samples that have weight."""

    #: Of shape (n_samples,). `weights` include the classes' factors, and `sample_weight` do not.
    weights: Floats
    sample_weight: Floats
    #: Each problem's margin if it needs no fit, because one side has no weight. Otherwise zero.
    constants: Floats
    #: The problems that need a fit.
    fitted: Indices
    #: Each sample's calibration fold, if probabilities are wanted.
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
    """A regression on y, of shape (n_samples,). A one-class fit has targets of zero."""

    def __init__(self, y: Floats, sample_weight: Floats) -> None:
        self.y = y
        self.weights = self.sample_weight = sample_weight
        self.constants = np.zeros(1)
        self.fitted = np.arange(1)

    def ascending(self, index: int) -> tuple[Indices, Floats]:
        return self.samples, self.y[self.samples]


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
