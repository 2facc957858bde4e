"""Finds the SVM inside what the user fitted, and the samples that it saw."""

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from svmkit._data.collection import count
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.access import checked_samples, fitted_model
from svmkit._estimators.base import Estimator
from svmkit._estimators.linear_base import LinearEstimator
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._model.expansion import KernelExpansion
from svmkit._sampling import scattered
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices
from svmkit.kernels import Kernel, Linear
from svmkit.kernels._supplied import Precomputed


def unwrapped(model: BaseEstimator, X: Collection) -> tuple[Estimator, Collection]:
    """Return the svmkit estimator at the end of any searches and pipelines, and its input."""
    check_is_fitted(model)
    while True:
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
        elif isinstance(model, Pipeline):
            model, X = model[-1], model[:-1].transform(X) if len(model) > 1 else X
        elif isinstance(model, SupportVectorEstimator | LinearEstimator):
            return model, checked_samples(model, X)
        else:
            raise TypeError(
                f"Expected an exact or linear SVM of svmkit's, or a Pipeline or search that ends "
                f"in one, not "
                f"{type(model).__name__}."
            )


def check_one_output(model: Estimator, user: str) -> None:
    if (n_outputs := fitted_model(model).n_outputs) > 1:
        raise ValueError(
            f"{user} takes a model of one label or target, but this {type(model).__name__} has "
            f"{n_outputs}. Fit it on one column of y, which gives the same binary model."
        )


def fitted_on(model: Estimator, X: Collection) -> bool:
    """Whether these samples from `unwrapped` seem to be the model's training samples."""
    if count(X) != model.shape_fit_[0]:
        return False
    if not model.support_vectors_.size:
        return True
    given, kept = map(sparse.csr_array, (X[model.support_], model.support_vectors_))
    return bool(abs(given - kept).max() <= 1e-6 * abs(kept).max())


def margins(model: Estimator, X: Collection, chosen: Indices | slice = slice(None)) -> Floats:
    """Return these binary models' margins, with a column each, for samples from `unwrapped`."""
    with fitted_model(model).predicting(X, model.n_jobs) as predictor:
        return predictor.evaluate(lambda every: every[chosen])


def spaced(samples: Indices, most: int) -> Indices:
    """Return at most this many of the samples, spread over all of them."""
    return samples[scattered(len(samples), most)]


def fitted_kernel(model: Estimator) -> Kernel:
    function = fitted_model(model).function
    return function.kernel if isinstance(function, KernelExpansion) else Linear()


def kernel_block(model: Estimator, X: Collection, samples: Indices) -> Floats:
    """Return the model's kernel among these samples of its input."""
    kernel = fitted_kernel(model)
    if isinstance(kernel, Precomputed):
        if X.shape[0] != X.shape[1]:
            raise ValueError("With a precomputed kernel, X must be the square training matrix.")
        return X[np.ix_(samples, samples)].astype(float)
    if not kernel._reads_objects:
        X = densified_if_cheap(X[samples])
        samples = np.arange(len(samples))
        X = np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
    with Workers(model.n_jobs) as workers:
        return kernel._gram(X, samples, workers, False).square(samples, False).astype(float)
