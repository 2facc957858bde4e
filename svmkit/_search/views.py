"""The data as each fold sees it, and the kernel matrices that folds and cells share."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from svmkit._data.collection import count, take
from svmkit._gram.base import Gram
from svmkit._gram.held import HeldGram
from svmkit._gram.vector import VectorGram
from svmkit._plan.search import search_reads
from svmkit._plan.storage import holds_matrix
from svmkit._search.metadata import Metadata, on_samples
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Reals
from svmkit.kernels import Kernel, Linear
from svmkit.kernels._algebra import KernelInput


@dataclass(eq=False)
class View:
    """Checked samples: all of them, or one fold's after its own preprocessing."""

    X: Collection
    y: np.ndarray
    weights: Floats
    names: np.ndarray | None  # of the columns
    products: Reals | None = None

    def resolved(self, kernel: Kernel, sample_weight: Floats) -> Kernel:
        names = None if self.names is None else self.names.tolist()
        return kernel._resolved(KernelInput(self.X, names, sample_weight))


class Fold(NamedTuple):
    view: View
    sample_weight: Floats  # each sample's weight in training, which is zero if it is held out
    test: Indices
    score_params: dict[str, Any]  # the scorer's metadata, for the held-out samples


def preprocessed(
    preprocessor: BaseEstimator, X: Collection, y: np.ndarray, params: dict[str, Any]
) -> tuple[BaseEstimator, Collection]:
    """Return a fitted copy of the preprocessor, and its output for the same samples."""
    fitted = clone(preprocessor)
    return fitted, fitted.fit_transform(X, y, **params)


def _stacked(first: Collection, second: Collection) -> Collection:
    if hasattr(first, "iloc"):  # a kernel may name its columns
        return sys.modules["pandas"].concat([first, second])
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])


def make_folds(
    checked: Callable[[Collection, np.ndarray, Floats | None], View],
    preprocessor: BaseEstimator | None,
    X: Collection,
    y: np.ndarray,
    metadata: Metadata,
    splits: Iterable[tuple[Indices, Indices]],
) -> Iterator[Fold]:
    """Yield the folds, with their data `checked` after any preprocessing."""
    weights = metadata.sample_weight
    whole = checked(X, y, weights) if preprocessor is None else None
    for train, test in splits:
        score_params = on_samples(metadata.scorer, test, len(y))
        view = whole
        if view is None:
            params = on_samples(metadata.preprocessor, train, len(y))
            fitted, seen = preprocessed(preprocessor, take(X, train), y[train], params)
            parts = (seen, fitted.transform(take(X, test)))
            samples = np.concatenate([train, test])
            view = checked(
                _stacked(*parts), y[samples], None if weights is None else weights[samples]
            )
            train, test = np.arange(len(train)), np.arange(len(train), len(samples))
        sample_weight = view.weights * np.bincount(train, minlength=len(view.y))
        yield Fold(view, sample_weight, test, score_params)


class Matrices:
    """Kernel matrices within a budget. Up to half goes to inner products, which serve any gamma."""

    def __init__(
        self, views: set[View], budget: int, shares_products: bool, workers: Workers
    ) -> None:
        self.workers = workers
        products = sum(4 * count(view.X) ** 2 for view in views)
        self._shares_products = shares_products and products <= budget / 2
        self.budget = budget - products * self._shares_products

    def source(self, view: View, kernel: Kernel) -> tuple[Gram, int]:
        """Return the view's kernel matrix, and the bytes to hold it in: 0 if it is not to be."""
        gram = kernel._gram(view.X, np.flatnonzero(view.weights), self.workers, centred=True)
        n = len(view.y)
        holds = holds_matrix(gram.costs, n, self.budget, search_reads(gram.costs, n))
        return gram, gram.costs.matrix_bytes(n) * holds

    def held(self, view: View, gram: Gram) -> Gram:
        samples = np.argsort(view.y, kind="stable")  # so that a class is a run of each kernel row
        if self._shares_products and isinstance(gram, VectorGram) and gram.maps_products:
            linear = gram.with_kernel(Linear())
            if view.products is None and linear.costs.allows_float32:
                view.products = linear.square(samples, float32=True)
            if view.products is not None:
                return HeldGram(gram, samples, gram.from_products(view.products, samples))
        return HeldGram(gram, samples)
