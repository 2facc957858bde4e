"""Finds the SVM inside what the user fitted, and the rows that it saw."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

from svmkit._data.collection import count
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._estimators.linear_base import LinearEstimator
from svmkit._gram.binding import training_gram
from svmkit._gram.specs import reads_objects
from svmkit._gram.vector import VectorKernel
from svmkit._sampling import scattered
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices


def unwrapped(model: Any, X: Any) -> tuple[Any, Any]:
    """Return the svmkit estimator at the end of any searches and pipelines, and its input."""
    check_is_fitted(model)
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
        elif isinstance(model, KernelEstimator | LinearEstimator):
            X = model._new_rows(X)
            if isinstance(model, LinearEstimator):
                assert_all_finite(X, input_name="X")
            return model, X
        else:
            raise TypeError(
                f"Expected an exact or linear SVM of svmkit's, or a Pipeline or search that ends "
                f"in one, not "
                f"{type(model).__name__}."
            )


def fitted_on(model: KernelEstimator, X: Any) -> bool:
    """Whether these rows from `unwrapped` seem to be the model's training rows."""
    if count(X) != model.shape_fit_[0]:
        return False
    if not model.support_vectors_.size:
        return True
    given, kept = map(sparse.csr_array, (X[model.support_], model.support_vectors_))
    return bool(abs(given - kept).max() <= 1e-6 * abs(kept).max())


def margins(model: Any, X: Any, lines: Indices | slice = slice(None)) -> Floats:
    """Return these machines' margins, with a column each, for rows from `unwrapped`."""
    return model._evaluate(X, lambda every: every[lines])


def spaced(rows: Indices, most: int) -> Indices:
    """Return at most this many of the rows, spread over all of them."""
    return rows[scattered(len(rows), most)]


def kernel_block(model: Any, X: Any, rows: Indices) -> Floats:
    """Return the model's kernel among these rows of its input."""
    kernel = VectorKernel("linear")
    if isinstance(model, KernelEstimator):
        if model._fitted_kernel() == "precomputed":
            if X.shape[0] != X.shape[1]:
                raise ValueError("With a precomputed kernel, X must be the square training matrix.")
            return X[np.ix_(rows, rows)].astype(float)
        kernel = model._fitted_kernel()  # type: ignore[assignment]
    if not reads_objects(kernel):
        X = densified_if_cheap(X[rows])
        rows = np.arange(len(rows))
        X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
    with Workers(model.n_jobs) as workers:
        return training_gram(kernel, X, rows, workers, False).square(rows, False).astype(float)
