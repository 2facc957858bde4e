"""The user's scorer, made safe to call from threads."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from svmkit._search.metadata import is_routed
from svmkit._typing import Collection, Vector

#: Of an estimator, samples, their targets and the scorer's metadata.
Score: TypeAlias = Callable[[BaseEstimator, Collection, Vector, dict[str, Any]], float]


def make_score(estimator: BaseEstimator, scoring: str | Callable[..., float] | None) -> Score:
    scorer = check_scoring(estimator, scoring)
    lock = threading.Lock()  # a user's scorer need not be safe in threads
    takes_weights = True

    def score(model: BaseEstimator, X: Collection, y: Vector, params: dict[str, Any]) -> float:
        with nullcontext() if scoring is None else lock:
            return call(model, X, y, params)

    def call(model: BaseEstimator, X: Collection, y: Vector, params: dict[str, Any]) -> float:
        nonlocal takes_weights
        if scoring is None and isinstance(model, Pipeline):  # which would route them once more
            model, X = model[-1], model[:-1].transform(X)
        if params and takes_weights:
            try:
                return scorer(model, X, y, **params)
            except TypeError as error:
                if is_routed() or "sample_weight" not in str(error):
                    raise
                warnings.warn(
                    "The scorer takes no sample_weight: scores are unweighted.", stacklevel=2
                )
                takes_weights = False
        return scorer(model, X, y)

    return score
