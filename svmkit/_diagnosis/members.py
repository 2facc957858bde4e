"""Finds svmkit's estimators inside what the user fitted, and the samples as each one takes them."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble, multiclass, multioutput
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from svmkit._data.collection import count, dense, take
from svmkit._estimators.access import checked_samples
from svmkit._estimators.base import Estimator
from svmkit._estimators.search_base import Search
from svmkit._search.preprocessing import resamples, transformed
from svmkit._typing import Collection, Indices
from svmkit.kernels._columns import take_columns


class Member(NamedTuple):
    """An estimator with its input, which comes from the user's samples `rows`."""

    model: Any
    X: Collection
    y: Any  # an array, or None
    rows: Indices
    #: Whether a fit on the user's samples fitted it on just these, and not on a part or resample.
    saw_them: bool = True

    def of(self, model: Any, **changes: Any) -> Member:
        return self._replace(model=model, **changes)

    def on_a_part(self, model: Any, **changes: Any) -> Member:
        return self._replace(model=model, saw_them=False, **changes)


def checked_target(model: BaseEstimator, X: Collection, y: Any, user: str) -> Any:
    """Return y as an array of one or two dimensions, or None for a model that takes none."""
    check_is_fitted(model)
    if not (is_classifier(model) or is_regressor(model)):
        return None
    if y is None:
        raise ValueError(f"{user} needs y for a {type(model).__name__}.")
    y = np.asarray(dense(y))
    check_consistent_length(X, y)
    y = y.ravel() if y.shape[1:] == (1,) else y
    if is_classifier(model) and y.ndim == 1 and not np.isin(y, model.classes_).all():
        raise ValueError(f"y has labels that the model has not seen; it knows {model.classes_}.")
    return y


def members(model: BaseEstimator, X: Collection, y: Any) -> Iterator[Member]:
    """Yield our estimators in a fitted model, with checked samples. y may be None."""
    check_is_fitted(model)
    is_empty = True
    for member in _leaves(Member(model, X, y, np.arange(count(X)))):
        is_empty = False
        yield member._replace(X=checked_samples(member.model, member.X))
    if is_empty:
        raise TypeError(
            "Expected an estimator of svmkit's, or a Pipeline, search or wrapper that holds one, "
            f"not {type(model).__module__}.{type(model).__name__}."
        )


def _leaves(outer: Member) -> Iterator[Member]:
    if isinstance(outer.model, Estimator) and not isinstance(outer.model, Search):
        yield outer
        return
    for inner in _inside(outer):
        yield from _leaves(inner)


def _inside(outer: Member) -> Iterator[Member]:
    """Yield the estimators that a wrapper holds."""
    model, X, y, _, _ = outer
    has_y = y is not None
    if isinstance(model, FrozenEstimator):
        yield outer.on_a_part(model.estimator)
    elif hasattr(model, "best_estimator_"):
        yield outer.of(model.best_estimator_)
    elif isinstance(model, Pipeline):
        steps = [step for step in model.steps[:-1] if step[1] not in (None, "passthrough")]
        inner = outer.on_a_part if resamples(model) else outer.of
        yield inner(model[-1], X=transformed(steps, X))
    elif isinstance(model, TransformedTargetRegressor):
        if has_y:
            y = np.reshape(model.transformer_.transform(y.reshape(len(y), -1)), y.shape)
        yield outer.of(model.regressor_, y=y)
    elif isinstance(model, RFE):
        yield outer.of(model.estimator_, X=model.transform(X))
    elif isinstance(model, TunedThresholdClassifierCV | FixedThresholdClassifier):
        is_refitted = getattr(model, "refit", True)
        yield (outer.of if is_refitted else outer.on_a_part)(model.estimator_)
    elif isinstance(model, CalibratedClassifierCV):
        folds = model.calibrated_classifiers_
        for own in folds:
            yield (outer.of if len(folds) == 1 else outer.on_a_part)(own.estimator)
    elif isinstance(model, multiclass.OneVsRestClassifier):
        columns = dense(model.label_binarizer_.transform(y)) if has_y else None
        for index, own in enumerate(model.estimators_):
            yield outer.of(own, y=None if columns is None else columns[:, index])
    elif isinstance(model, multiclass.OneVsOneClassifier):
        yield from _pairs(outer)
    elif isinstance(model, multioutput.MultiOutputClassifier | multioutput.MultiOutputRegressor):
        for index, own in enumerate(model.estimators_):
            yield outer.of(own, y=y[:, index] if has_y else None)
    elif isinstance(model, _ENSEMBLES):
        yield from _of_an_ensemble(outer)


_STACKS = ensemble.StackingClassifier, ensemble.StackingRegressor
_BAGS = ensemble.BaggingClassifier, ensemble.BaggingRegressor
_ENSEMBLES = *_STACKS, *_BAGS, ensemble.VotingClassifier, ensemble.VotingRegressor


def _without_names(X: Collection) -> Collection:
    """Some wrappers give their members an array for a data frame."""
    return X.to_numpy() if hasattr(X, "to_numpy") else X


def _pairs(outer: Member) -> Iterator[Member]:
    model, X, y, rows, _ = outer
    X = _without_names(X)
    columns = model.pairwise_indices_ or [None] * len(model.estimators_)
    for own, pair, known in zip(
        model.estimators_, combinations(model.classes_, 2), columns, strict=True
    ):
        used = np.arange(len(rows)) if y is None else np.flatnonzero(np.isin(y, pair))
        if len(used):
            labels = None if y is None else (y[used] == pair[1]) * 1
            yield outer.of(own, X=take_columns(take(X, used), known), y=labels, rows=rows[used])


def _of_an_ensemble(outer: Member) -> Iterator[Member]:
    model, X, y, _, _ = outer
    if is_classifier(model) and y is not None and y.ndim == 1:
        y = model.classes_.searchsorted(y)  # as the members have them
    for index, own in enumerate(model.estimators_):
        if isinstance(model, _BAGS):
            table = _without_names(X)
            yield outer.on_a_part(
                own, X=take_columns(table, model.estimators_features_[index]), y=y
            )
        else:
            is_prefit = getattr(model, "cv", None) == "prefit"
            yield (outer.on_a_part if is_prefit else outer.of)(own, y=y)
    if isinstance(model, _STACKS):
        yield outer.on_a_part(model.final_estimator_, X=model.transform(X), y=y)
