"""`compress`."""

import copy
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation as rules
from svmkit._estimators.access import checked_samples, fitted_model
from svmkit._estimators.approximate import Approximate
from svmkit._estimators.base import Estimator
from svmkit._estimators.ridge import RidgeEstimator
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._fit.compression import Compressor
from svmkit._fit.driver import Report
from svmkit._model.expansion import KernelExpansion
from svmkit._public import public
from svmkit._search.preprocessing import transformed
from svmkit._threads import Workers
from svmkit._typing import Collection
from svmkit.kernels._supplied import Precomputed
from svmkit.kernels._vector import FourierFeature

_RULES = {"n_vectors": rules.integer(1) | rules.NONE, "tol": rules.POSITIVE | rules.NONE}
_OF_THE_FIT = {"n_iter_", "fit_status_"}


@public()
def compress[Fitted: BaseEstimator](
    model: Fitted, X: Collection, *, n_vectors: int | None = None, tol: float | None = None
) -> Fitted:
    """Return a copy of a fitted kernel model that has fewer vectors, and so predicts sooner.

    Parameters
    ----------
    model : estimator
        A fitted kernel SVM, approximate model or kernel ridge, or a ``Pipeline`` or search that
        ends in one. It stays as it is.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        Samples like those that the model will meet, such as its training samples. For
        ``kernel="precomputed"``, the square training matrix.
    n_vectors : int, default=None
        The most vectors to keep.
    tol : float, default=None
        In place of ``n_vectors``, the most that a margin or prediction may change on any sample of
        X. With pairs of classes that vote, these are the margins of the winning class's pairs.
        If that takes more than half of the vectors, the copy keeps them all.

    Returns
    -------
    estimator
        A model of the same class. Its kernel estimator has the attribute ``compression_``, a dict
        with the keys "n_vectors_before" and "n_vectors", "max_change" and "rms_change" for those
        margins on X, and "labels_changed" for the share of X whose label is now another (NaN for a
        regressor).

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from svmkit import SVC, compress
    >>> X, y = make_moons(1000, noise=0.3, random_state=0)
    >>> small = compress(SVC().fit(X, y), X, n_vectors=30)
    >>> len(small.support_vectors_), small.compression_["labels_changed"] < 0.01
    (30, True)
    """
    rules.check_values("compress", locals(), _RULES)
    if (n_vectors is None) == (tol is None):
        raise ValueError("compress needs either n_vectors or tol, and not both.")
    check_is_fitted(model)
    small = copy.deepcopy(model)
    last = small
    while not isinstance(last, SupportVectorEstimator | Approximate | RidgeEstimator):
        if isinstance(last, Pipeline):
            X = transformed(last.steps[:-1], X)
            last = last[-1]
        elif hasattr(last, "best_estimator_"):
            last = last.best_estimator_
        else:
            raise TypeError(
                "compress takes a kernel SVM, approximate model or kernel ridge of svmkit's, or a "
                f"Pipeline or search that ends in one, not {type(last).__module__}."
                f"{type(last).__name__}."
            )
    _compress_in_place(last, X, n_vectors, tol)
    return small


def _compress_in_place(
    estimator: Estimator, X: Collection, n_vectors: int | None, tol: float | None
) -> None:
    model = fitted_model(estimator)
    whole = model.function
    assert isinstance(whole, KernelExpansion)
    if isinstance(whole.kernel, FourierFeature):
        raise ValueError("method='fourier' keeps no samples to choose from. Lower n_components.")
    checked = checked_samples(estimator, X)
    if isinstance(whole.kernel, Precomputed) and checked.shape[0] != checked.shape[1]:
        raise ValueError("With a precomputed kernel, X must be the square training matrix.")
    has_labels = not is_regressor(estimator)
    labels = estimator.predict(X) if has_labels else None
    function = whole
    changes = np.zeros(1)
    if whole.size > (n_vectors or 1):
        with Workers(estimator.n_jobs) as workers:
            compressor = Compressor(model, checked, workers)
            function, changes = compressor.compressed(n_vectors, tol or 0)
    if function is not whole:
        if whole.weights is not None:
            function = replace(function, weights=function.linear_weights(None))
        before = dict(vars(estimator))
        estimator._publish_function(function, Report.blank(len(function.intercept), np.nan))
        estimator.__dict__.update({name: before[name] for name in _OF_THE_FIT & before.keys()})
        if "dual_gap_" in before:
            estimator.dual_gap_ = before["dual_gap_"] * np.nan
    changed = np.nan
    if has_labels:
        differs = labels != estimator.predict(X)
        by_sample = differs.sum(axis=1) if differs.ndim > 1 else differs
        changed = float(np.mean(by_sample > 0))
    estimator.compression_ = {
        "n_vectors_before": whole.size,
        "n_vectors": function.size,
        "max_change": float(np.abs(changes).max()),
        "rms_change": float(np.sqrt(np.square(changes).mean())),
        "labels_changed": float(changed),
    }
