"""The user's scorers, made safe to call from threads."""

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from numbers import Number
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from svmkit._search.metadata import is_routed, requested
from svmkit._search.preprocessing import transformed
from svmkit._typing import Collection, Matrix

type _Scorer = str | Callable[..., Any]
type Scoring = _Scorer | Sequence[str] | Mapping[str, _Scorer] | None
#: The name of the score, as in `cv_results_`, if there is only one.
SINGLE = "score"


class NeedsProbabilities(Exception):
    """A scorer has raised this `error`, because its model has none."""

    def __init__(self, error: AttributeError) -> None:
        self.error = error


class Scorers:
    """`estimator` is of the kind that will be scored."""

    def __init__(self, estimator: BaseEstimator, scoring: Scoring) -> None:
        named: Mapping[str, Any] = {SINGLE: scoring}
        if isinstance(scoring, Mapping):
            named = scoring
        elif isinstance(scoring, list | tuple):
            named = {name: name for name in scoring}
        self._scorers = {name: check_scoring(estimator, own) for name, own in named.items()}
        self.names = list(named)
        #: Whether they are all scikit-learn's, which ask a model for nothing but predictions.
        self.only_predict = all(
            type(scorer).__module__.startswith("sklearn.metrics.")
            for scorer in self._scorers.values()
        )
        self._is_default = scoring is None
        self._is_accuracy = scoring in (None, "accuracy") and is_classifier(estimator)
        self._unweighted: set[str] = set()
        self._lock = threading.Lock()  # a user's scorer need not be safe in threads

    def on_fold(
        self, model: BaseEstimator, X: Collection, y: Matrix, params: dict[str, Any]
    ) -> dict[str, float]:
        if self._is_accuracy and y.ndim == 1 and not params:
            # scikit-learn's checks would take longer than a small fit.
            return {SINGLE: np.count_nonzero(model.predict(X) == y) / len(y)}
        try:
            with self._lock:
                return self(model, X, y, params)
        except AttributeError as error:
            if "_proba" in str(error):
                raise NeedsProbabilities(error) from None
            raise

    def __call__(
        self, model: BaseEstimator, X: Collection, y: Matrix, params: dict[str, Any]
    ) -> dict[str, float]:
        if self._is_default and isinstance(model, Pipeline):  # which would route them once more
            X = transformed(model.steps[:-1], X)
            model = model[-1]
        scores: dict[str, Any] = {}
        for name in self._scorers:
            score = self._call(name, model, X, y, params)
            scores |= score if isinstance(score, dict) and name == SINGLE else {name: score}
        for name, score in scores.items():
            if np.ndim(score) or not isinstance(np.asarray(score).item(), Number):
                raise ValueError(f"scoring must return a number, but its {name} is {score!r}.")
        return {name: float(score) for name, score in scores.items()}

    def _call(
        self, name: str, model: BaseEstimator, X: Collection, y: Matrix, params: dict[str, Any]
    ) -> Any:
        scorer = self._scorers[name]
        if is_routed() and len(self._scorers) > 1:  # each gets only what it has asked for
            params = requested(scorer, params)
        if params and name not in self._unweighted:
            try:
                return scorer(model, X, y, **params)
            except TypeError as error:
                if is_routed() or "sample_weight" not in str(error):
                    raise
                warnings.warn(
                    "The scorer takes no sample_weight: scores are unweighted.", stacklevel=2
                )
                self._unweighted.add(name)
        return scorer(model, X, y)
