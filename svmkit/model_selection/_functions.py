"""The three functions. Each leaves to scikit-learn's own what it cannot speed up."""

import copy
from collections.abc import Callable
from contextlib import suppress
from numbers import Integral
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from svmkit._estimators.resampling import Call, Unsuited, resampling
from svmkit._estimators.search_base import Splits
from svmkit._plan.search import permutations_at_a_time
from svmkit._public import public
from svmkit._typing import Collection, Floats, Indices, Matrix, MatrixLike, Seed, Vector

_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


@public("svmkit.model_selection")
def cross_val_score(
    estimator: BaseEstimator,
    X: Collection,
    y: MatrixLike | None = None,
    *,
    groups: Vector | None = None,
    scoring: str | Callable[..., float] | None = None,
    cv: Splits | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    error_score: float | Literal["raise"] = np.nan,
) -> Floats:
    """Return the score of each fold, as scikit-learn's ``cross_val_score`` does.

    Parameters
    ----------
    estimator : estimator
        The fits of ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``SVCCV`` and ``SVRCV``
        share one kernel matrix. Any other estimator goes to scikit-learn's function.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, in any form that the estimator takes.
    y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_outputs)
        Their labels or targets.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    scoring : str or callable, default=None
        One scorer. None is the estimator's ``score``.
    cv : int, splitter or iterable of (train, test), default=None
        None is five folds, which are stratified for a classifier.
    n_jobs : int, default=None
        Threads for fits that share a matrix, where None is the estimator's own ``n_jobs``.
        Otherwise, as in scikit-learn.
    verbose : int, default=0
        Print the progress.
    params : dict, default=None
        Arguments for ``fit``, such as ``sample_weight``.
    pre_dispatch : int or str, default="2*n_jobs"
        Only for scikit-learn's function.
    error_score : float or "raise", default=np.nan
        The score of a fold whose fit fails.

    Returns
    -------
    ndarray of shape (n_splits,)
        The scores.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from svmkit import SVCCV
    >>> from svmkit.model_selection import cross_val_score
    >>> bool(cross_val_score(SVCCV(Cs=3, gammas=3), *load_iris(return_X_y=True)).mean() > 0.95)
    True
    """
    call = Call.of(estimator, X, y, groups, cv, n_jobs, verbose, params)
    with suppress(Unsuited), resampling(call, "cross_val_score") as fits:
        return fits.scores(fits.folds(fits.view.y), scoring, share=1)
    options = {"scoring": scoring, "pre_dispatch": pre_dispatch, "error_score": error_score}
    return call.pass_to(model_selection.cross_val_score, **options)


@public("svmkit.model_selection")
def cross_val_predict(
    estimator: BaseEstimator,
    X: Collection,
    y: MatrixLike | None = None,
    *,
    groups: Vector | None = None,
    cv: Splits | None = None,
    n_jobs: int | None = None,
    verbose: int = 0,
    params: dict[str, Any] | None = None,
    pre_dispatch: int | str = "2*n_jobs",
    method: str = "predict",
) -> Matrix:
    """Return each sample's prediction by the fold that held it out, as in scikit-learn.

    Parameters
    ----------
    estimator : estimator
        The fits of ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``SVCCV`` and ``SVRCV``
        share one kernel matrix. Any other estimator goes to scikit-learn's function.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, in any form that the estimator takes.
    y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_outputs)
        Their labels or targets.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    cv : int, splitter or iterable of (train, test), default=None
        None is five folds, which are stratified for a classifier.
    n_jobs : int, default=None
        Threads for fits that share a matrix, where None is the estimator's own ``n_jobs``.
        Otherwise, as in scikit-learn.
    verbose : int, default=0
        Print the progress.
    params : dict, default=None
        Arguments for ``fit``, such as ``sample_weight``.
    pre_dispatch : int or str, default="2*n_jobs"
        Only for scikit-learn's function.
    method : str, default="predict"
        "predict", "decision_function", "predict_proba" or "predict_log_proba".

    Returns
    -------
    {ndarray, sparse matrix} of shape (n_samples,) or (n_samples, n_columns)
        What that method returns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.model_selection import LeaveOneOut
    >>> from svmkit import SVC
    >>> from svmkit.model_selection import cross_val_predict
    >>> X, y = load_iris(return_X_y=True)
    >>> int((cross_val_predict(SVC(), X, y, cv=LeaveOneOut()) != y).sum())
    5
    """
    call = Call.of(estimator, X, y, groups, cv, n_jobs, verbose, params)
    with suppress(Unsuited), resampling(call, "cross_val_predict") as fits:
        folds = fits.folds(fits.view.y)
        test = np.concatenate([fold.test for fold in folds])
        is_partition = np.array_equal(np.sort(test), np.arange(len(fits.view)))
        if is_partition and method in _METHODS and hasattr(estimator, method):
            parts = fits.answers(folds, lambda model, X, _: getattr(model, method)(X), True, 1)
            if sparse.issparse(parts[0]):
                return sparse.vstack(parts, "csr")[test.argsort()]
            return np.concatenate(parts)[test.argsort()]
    return call.pass_to(model_selection.cross_val_predict, pre_dispatch=pre_dispatch, method=method)


@public("svmkit.model_selection")
def permutation_test_score(
    estimator: BaseEstimator,
    X: Collection,
    y: MatrixLike,
    *,
    groups: Vector | None = None,
    cv: Splits | None = None,
    n_permutations: int = 100,
    n_jobs: int | None = None,
    random_state: Seed = 0,
    verbose: int = 0,
    scoring: str | Callable[..., float] | None = None,
    params: dict[str, Any] | None = None,
) -> tuple[float, Floats, float]:
    """Return how often shuffled labels score as well as the true ones, as in scikit-learn.

    Parameters
    ----------
    estimator : estimator
        The fits of ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``SVCCV`` and ``SVRCV``
        share one kernel matrix. Any other estimator goes to scikit-learn's function.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples, in any form that the estimator takes.
    y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_outputs)
        Their labels or targets.
    groups : array-like of shape (n_samples,), default=None
        For a splitter that keeps groups together.
    cv : int, splitter or iterable of (train, test), default=None
        None is five folds, which are stratified for a classifier.
    n_permutations : int, default=100
        How often y is shuffled. With ``groups``, it is shuffled within each group.
    n_jobs : int, default=None
        Threads for fits that share a matrix, where None is the estimator's own ``n_jobs``.
        Otherwise, as in scikit-learn.
    verbose : int, default=0
        Print the progress.
    random_state : int or RandomState, default=0
        Gives the same permutations as in scikit-learn.
    scoring : str or callable, default=None
        One scorer. None is the estimator's ``score``.
    params : dict, default=None
        Arguments for ``fit``, such as ``sample_weight``.

    Returns
    -------
    score : float
        The mean score of the folds, with the true y.
    permutation_scores : ndarray of shape (n_permutations,)
        The same for each permutation.
    pvalue : float
        The share of all these scores, the true one included, that are at least the true one.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from svmkit import SVC
    >>> from svmkit.model_selection import permutation_test_score
    >>> X, y = load_iris(return_X_y=True)
    >>> float(permutation_test_score(SVC(kernel="linear"), X, y, n_permutations=99)[2])
    0.01
    """
    call = Call.of(estimator, X, y, groups, cv, n_jobs, verbose, params)
    options = {"n_permutations": n_permutations, "random_state": copy.deepcopy(random_state)}
    with suppress(Unsuited), resampling(call, "permutation_test_score") as fits:
        if not (isinstance(n_permutations, Integral) and n_permutations > 0):
            raise Unsuited
        random = check_random_state(random_state)
        labels = fits.view.y
        share = 1 / (1 + n_permutations)
        folds = fits.folds(labels)
        score = fits.scores(folds, scoring, share).mean()
        members = _members(groups, len(fits.view))
        step = permutations_at_a_time(len(folds))
        means: list[float] = []
        for first in range(0, n_permutations, step):
            orders = [_shuffled(members, random) for _ in range(first, n_permutations)[:step]]
            groups_of_folds = [fits.folds(labels[order]) for order in orders]
            folds = [fold for own in groups_of_folds for fold in own]
            scores = fits.scores(folds, scoring, share * len(orders))
            means += map(np.mean, np.split(scores, np.cumsum(list(map(len, groups_of_folds)))[:-1]))
        shuffled = np.array(means)
        return score, shuffled, (np.sum(shuffled >= score) + 1.0) / (n_permutations + 1)
    return call.pass_to(model_selection.permutation_test_score, scoring=scoring, **options)


def _members(groups: Vector | None, n_samples: int) -> list[Indices]:
    """Return the samples of each group, in the order in which scikit-learn shuffles them."""
    codes = np.unique(np.zeros(n_samples) if groups is None else groups, return_inverse=True)[1]
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def _shuffled(members: list[Indices], random: np.random.RandomState) -> Indices:
    order = np.empty(sum(map(len, members)), np.intp)
    for samples in members:
        order[samples] = random.permutation(samples)
    return order
