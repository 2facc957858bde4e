"""What is asked of one estimator, on checked samples."""

import numpy as np
from scipy import sparse

from svmkit._data.collection import count
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.access import fitted_model
from svmkit._estimators.base import Estimator
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._model.expansion import KernelExpansion
from svmkit._sampling import scattered
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices
from svmkit.kernels import RBF, Kernel, Linear
from svmkit.kernels._supplied import Precomputed
from svmkit.kernels._vector import FourierFeature


def fitted_on(model: Estimator, X: Collection) -> bool:
    """Whether these samples seem to be the model's training samples."""
    if not isinstance(model, SupportVectorEstimator) or count(X) != model.shape_fit_[0]:
        return False
    if not model.support_vectors_.size:
        return True
    given, kept = map(sparse.csr_array, (X[model.support_], model.support_vectors_))
    return bool(abs(given - kept).max() <= 1e-6 * abs(kept).max())


def margins(model: Estimator, X: Collection, chosen: Indices | slice = slice(None)) -> Floats:
    """Return these binary models' margins, with a column each."""
    with fitted_model(model).predicting(X, model.n_jobs) as predictor:
        return predictor.evaluate(lambda every: every[chosen])


def spaced(samples: Indices, most: int) -> Indices:
    """Return at most this many of the samples, spread over all of them."""
    return samples[scattered(len(samples), most)]


def fitted_kernel(model: Estimator) -> Kernel:
    function = fitted_model(model).function
    if not isinstance(function, KernelExpansion):
        return Linear()
    return RBF(model.gamma_) if isinstance(function.kernel, FourierFeature) else function.kernel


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
