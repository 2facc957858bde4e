"""The data as each fold sees it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from svmkit._data.collection import count, take
from svmkit._data.layout import RowSums
from svmkit._search.metadata import Metadata, on_samples
from svmkit._search.preprocessing import preprocessed, resamples, transformed
from svmkit._typing import Collection, Floats, Indices, Matrix
from svmkit.kernels import Kernel
from svmkit.kernels._algebra import KernelInput


@dataclass(eq=False)
class View:
    """Checked samples: all of them, or one fold's after its own preprocessing."""

    X: Collection
    y: Matrix
    weights: Floats
    names: np.ndarray | None  # of the columns
    sums: RowSums = field(default_factory=RowSums)

    def __len__(self) -> int:
        return len(self.weights)

    def resolved(self, kernel: Kernel, sample_weight: Floats) -> Kernel:
        names = None if self.names is None else self.names.tolist()
        return kernel._resolved(KernelInput(self.X, names, sample_weight, self.sums))


class Fold(NamedTuple):
    """It takes memory for what it leaves out, so that n folds of one sample need no n^2."""

    view: View
    y: Matrix  # the view's, or a permutation of it
    irregular: Indices  # the samples that it does not train on exactly once
    counts: Indices  # how often it does
    test: Indices
    score_params: dict[str, Any]  # the scorer's metadata, for the held-out samples
    train: Indices | None = None  # in the splitter's order, if that matters

    @classmethod
    def of(
        cls, view: View, train: Indices, test: Indices, score_params: dict[str, Any] | None = None
    ) -> Fold:
        counts = np.bincount(train, minlength=len(view))
        irregular = np.flatnonzero(counts != 1)
        return cls(view, view.y, irregular, counts[irregular], test, score_params or {})

    @property
    def sample_weight(self) -> Floats:
        """Each sample's weight in training, which is zero if it is held out."""
        weights = self.view.weights.copy()
        weights[self.irregular] *= self.counts
        return weights


def checked_splits(
    splits: Iterable[tuple[np.ndarray, np.ndarray]], samples: Indices
) -> Iterator[tuple[Indices, Indices]]:
    """Yield the `samples` that a splitter's indices or masks stand for."""
    for train, test in splits:
        if not (len(train := samples[train]) and len(test := samples[test])):
            raise ValueError("cv must give splits that have both training and test samples.")
        yield train, test


def make_folds(
    checked: Callable[[Collection, Matrix, Floats | None], View],
    preprocessor: BaseEstimator | None,
    X: Collection,
    y: Matrix,
    metadata: Metadata,
    splits: Iterable[tuple[Indices, Indices]],
) -> Iterator[Fold]:
    """Yield the folds, with their data `checked` after any preprocessing."""
    weights = metadata.sample_weight
    n = count(y)
    if weights is not None and resamples(preprocessor):
        raise ValueError(
            "sample_weight cannot be used with a preprocessor that resamples, because its new "
            "samples would have none. Use class_weight or class_weights instead."
        )
    whole = checked(X, y, weights) if preprocessor is None else None
    for train, test in splits:
        score_params = on_samples(metadata.scorer, test, n)
        if whole is not None:
            yield Fold.of(whole, train, test, score_params)
            continue
        params = on_samples(metadata.preprocessor, train, n)
        fitted = preprocessed(preprocessor, take(X, train), y[train], params)
        view = checked(
            _stacked(fitted.X, transformed(fitted.steps, take(X, test))),
            _stacked(fitted.y, y[test]),
            None if weights is None else weights[np.concatenate([train, test])],
        )
        train, test = np.split(np.arange(len(view)), [count(fitted.y)])
        yield Fold.of(view, train, test, score_params)


def _stacked(first: Collection, second: Collection) -> Collection:
    if hasattr(first, "iloc"):  # a kernel may name its columns
        return sys.modules["pandas"].concat([first, second])
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])
