"""Explicit features whose inner products approximate a kernel, made a block at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmkit._data.collection import take
from svmkit._data.features import Features
from svmkit._data.rows import RowSet
from svmkit._typing import Collection, Floats, Indices, Reals


@dataclass
class FeatureMap:
    """features(x) = whitening @ values(x), where `whitening` may be a plain number."""

    #: The kernel values of some samples, as (n_basis, n_samples).
    values: Callable[[Collection], Reals]
    whitening: Floats | float  # (n_features, n_basis)
    n_features: int
    cost: float  # of a sample's values, in cycles
    typical_norm: float  # of a sample's features, squared
    block_rows: int  # samples whose values are computed at a time

    def whitened(self, values: Reals) -> Reals:
        """Return values, (n_basis, n_samples), as features, (n_samples, n_features)."""
        if not isinstance(self.whitening, np.ndarray):
            return np.multiply(values.T, self.whitening, order="C")
        return values.T @ (self._float32 if values.itemsize == 4 else self.whitening).T

    def coefficients(self, w: Floats) -> Floats:
        """Return weights, (n_outputs, n_features), as coefficients, (n_outputs, n_basis)."""
        return np.dot(w, self.whitening)

    @cached_property
    def _float32(self) -> Reals:
        return np.asarray(self.whitening, np.float32)


@dataclass
class MappedFeatures:
    """`Features` for the samples `members` of X, which are never all in memory.

    Products pass through the kernel values and whiten only the weights. Squares are formed from
    whitened samples, since whitening their sum would magnify its rounding twice.
    """

    map: FeatureMap
    X: Collection
    members: Indices
    bias: float

    def __post_init__(self) -> None:
        self.n_samples = len(self.members)
        self.per_row = self.map.cost
        self.width = self.map.n_features + (self.bias != 0)

    def take(self, chosen: Indices) -> MappedFeatures:
        return replace(self, members=self.members[chosen])

    def squared_norms(self) -> Floats:
        """An estimate, which is all that the solvers need."""
        return np.full(self.n_samples, self.map.typical_norm)

    def blocks(self, samples: Indices) -> Iterator[tuple[Indices, Reals]]:
        """Yield parts of these indices, with their kernel values, (n_basis, len(part))."""
        for first in range(0, len(samples), self.map.block_rows):
            part = samples[first : first + self.map.block_rows]
            yield part, self.map.values(take(self.X, self.members[part]))

    def multiply(self, w: Floats, out: Floats, start: int, stop: int) -> None:
        d = self.map.n_features
        coef = self.map.coefficients(w[:, :d])
        intercept = self.bias * w[:, d:].sum(axis=1)
        for part, values in self.blocks(np.arange(start, stop)):
            out[:, part] = coef.astype(values.dtype) @ values + intercept[:, None]

    def combine(self, coef: Floats, out: Floats, start: int, stop: int) -> None:
        d = self.map.n_features
        samples = start + np.flatnonzero(coef[:, start:stop].any(axis=0))
        if len(samples):
            blocks = (v @ coef[:, part].T.astype(v.dtype) for part, v in self.blocks(samples))
            total = sum(block.astype(np.float64) for block in blocks)
            out[:, :d] += np.dot(self.map.whitening, total).T
            out[:, d:] += self.bias * coef[:, samples].sum(axis=1, keepdims=True)

    def add_squares(self, weights: Floats, out: Floats, start: int, stop: int) -> None:
        for part, features in self._held(start, stop):
            features.add_squares(weights[part], out, 0, len(part))

    def add_outer(self, weights: Floats, out: Floats, start: int, stop: int) -> None:
        for part, features in self._held(start, stop):
            features.add_outer(weights[part], out, 0, len(part))

    def _held(self, start: int, stop: int) -> Iterator[tuple[Indices, Features]]:
        for part, values in self.blocks(np.arange(start, stop)):
            source = RowSet.dense(self.map.whitened(values), np.zeros(self.map.n_features))
            yield part, Features(source, np.arange(len(part)), self.bias, int(self.bias != 0), 0)
