"""The data as each fold sees it, and the kernel matrices that folds and cells share."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from svmkit._data.collection import count, take
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._gram.base import Gram
from svmkit._gram.binding import training_gram
from svmkit._gram.held import HeldGram, matrix_bytes
from svmkit._gram.specs import Kernel
from svmkit._gram.vector import VectorGram, VectorKernel
from svmkit._search.metadata import Metadata, on_rows
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

_HOLD_FROM_COST = 2.5  # below it, computing a value is as quick as fetching it


@dataclass(eq=False)
class View:
    """Checked rows: all of them, or one fold's after its own preprocessing."""

    X: Any
    y: np.ndarray
    weights: Floats
    names: np.ndarray | None  # of the columns
    products: Reals | None = None


class Fold(NamedTuple):
    view: View
    counts: Floats  # each row's weight in training, which is zero if it is held out
    test: Indices
    score_params: dict[str, Any]  # the scorer's metadata, for the held-out rows


def with_params(model: KernelEstimator, params: dict[str, Any]) -> KernelEstimator:
    """Set a cell's parameters on `model`. A kernel object takes the gamma, in a copy."""
    if "gamma" in params and not isinstance(model.kernel, str):
        params = params.copy()
        params["kernel"] = clone(model.kernel).set_params(gamma=params.pop("gamma"))
    model.__dict__.update(params)
    return model


def kernel_on(fold: Fold, model: KernelEstimator, gamma: Any) -> Kernel:
    """Return the kernel of a new `model` with this gamma, for the fold's training rows."""
    with_params(model, {} if gamma is None else {"gamma": gamma})
    model.__dict__["feature_names_in_"] = fold.view.names
    return model._resolved_kernel(fold.view.X, fold.counts)


def preprocessed(preprocessor: Any, X: Any, y: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """Return a fitted copy of the preprocessor, and its output for the same rows."""
    fitted = clone(preprocessor)
    return fitted, fitted.fit_transform(X, y, **params)


def _stacked(first: Any, second: Any) -> Any:
    if hasattr(first, "iloc"):  # a kernel may name its columns
        return sys.modules["pandas"].concat([first, second])
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    return np.concatenate([first, second])


def make_folds(
    model: KernelEstimator,
    preprocessor: Any,
    X: Any,
    y: np.ndarray,
    metadata: Metadata,
    splits: Iterable[tuple[Indices, Indices]],
) -> Iterator[Fold]:
    """Check the data as `model` would, after any preprocessing, and yield the folds."""
    weights = metadata.sample_weight

    def checked(X: Any, y: np.ndarray, weights: Floats | None) -> View:
        X, y, weights = model._training_data(X, y, weights)
        return View(
            X if model._reads_objects() else densified_if_cheap(X),
            y,
            weights,
            vars(model).get("feature_names_in_"),
        )

    whole = checked(X, y, weights) if preprocessor is None else None
    for train, test in splits:
        score_params = on_rows(metadata.scorer, test, len(y))
        view = whole
        if view is None:
            params = on_rows(metadata.preprocessor, train, len(y))
            fitted, seen = preprocessed(preprocessor, take(X, train), y[train], params)
            parts = (seen, fitted.transform(take(X, test)))
            rows = np.concatenate([train, test])
            view = checked(_stacked(*parts), y[rows], None if weights is None else weights[rows])
            train, test = np.arange(len(train)), np.arange(len(train), len(rows))
        counts = view.weights * np.bincount(train, minlength=len(view.y))
        yield Fold(view, counts, test, score_params)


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
        gram = training_gram(kernel, view.X, np.flatnonzero(view.weights), self.workers, True)
        size = matrix_bytes(gram, len(view.y))
        is_tall = gram.features is not None and len(view.y) > 20 * gram.features.n_features
        worthwhile = gram.cost > _HOLD_FROM_COST and not is_tall and size <= self.budget
        return gram, size if worthwhile else 0

    def held(self, view: View, gram: Gram) -> Gram:
        rows = np.argsort(view.y, kind="stable")  # so that a class is a run of each line
        if self._shares_products and isinstance(gram, VectorGram) and gram.maps_products:
            linear = gram.with_kernel(VectorKernel("linear"))
            if view.products is None and linear.allows_float32:
                view.products = linear.square(rows, float32=True)
            if view.products is not None:
                return HeldGram(gram, rows, gram.from_products(view.products, rows))
        return HeldGram(gram, rows, gram.square(rows, gram.allows_float32))
