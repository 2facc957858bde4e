"""Real estimators for scorers to call, which read the held-out rows' kernel from the search's."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

from svmkit._dual.precision import FLOAT32_ROUNDOFF
from svmkit._estimators.classifiers import SVC
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._estimators.single_machine import SVR
from svmkit._gram.base import Gram
from svmkit._model.expansion import Expansion
from svmkit._model.predictor import Predictor
from svmkit._search.metadata import is_routed
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices

_MOST_MARGINS = 1 << 20

#: Of a model, rows, their targets and the scorer's metadata.
Score: TypeAlias = Callable[[Any, Any, Any, dict[str, Any]], float]


class _KnownMargins(Predictor):
    def __init__(self, margins: Floats, workers: Workers) -> None:
        super().__init__(workers, margins.shape[1])
        self._margins = margins

    def margins(self, chunk: Any) -> Floats:
        return self._margins


class FoldModel(KernelEstimator):
    """`held_out` is the very object that the scorer is given; its margins may be known."""

    held_out: Any
    held_out_margins: Floats | None = None

    def _new_rows(self, X: Any) -> Any:
        return X if X is self.held_out else super()._new_rows(X)

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        if X is self.held_out and self.held_out_margins is not None:
            return _KnownMargins(self.held_out_margins, workers)
        return super()._predictor(X, workers)


def find_margins(models: list[FoldModel], gram: Gram, rows: Indices) -> None:
    """Give one fold's models their margins on `rows`, in one pass over the held matrix.

    A model for which float32 is too coarse is left to predict in the usual way.
    """

    def is_suitable(model: FoldModel, expansion: Expansion) -> bool:
        if model._coef is not None or not expansion.size:
            return False
        scale = gram.noise_scale(model.support_.astype(np.intp))
        size = np.sqrt(np.einsum("ij,ij,j->i", expansion.coef, expansion.coef, scale**2).max())
        is_precise = (
            FLOAT32_ROUNDOFF * scale.mean() * size < 5 * model.tol or not gram.allows_float32
        )
        return bool(is_precise) and len(rows) * len(model.intercept_) < _MOST_MARGINS

    pairs = [(model, model._expansion()) for model in models if gram.is_held]
    if not (pairs := [pair for pair in pairs if is_suitable(*pair)]):
        return
    # All their support vectors, by segment and then by row.
    n = models[0].shape_fit_[0]
    lines = len(pairs[0][1].coef)
    keys = [
        model.support_ + n * np.repeat(np.arange(len(own.bounds) - 1), np.diff(own.bounds))
        for model, own in pairs
    ]
    union = np.unique(np.concatenate(keys))
    bounds = union.searchsorted(n * np.arange(len(pairs[0][1].bounds)))
    coef = np.zeros((len(pairs), lines, len(union)))
    for block, key, (_, own) in zip(coef, keys, pairs, strict=True):
        block[:, union.searchsorted(key)] = own.coef
    sums = gram.products(rows, union % n, bounds, coef.reshape(-1, len(union)), gram.allows_float32)
    for part, (model, own) in zip(np.split(sums, len(pairs), axis=1), pairs, strict=True):
        model.held_out_margins = own.per_machine(part) + own.intercept[:, None]


class FoldSVC(FoldModel, SVC):
    pass


class FoldSVR(FoldModel, SVR):
    pass


def make_score(estimator: Any, scoring: Any) -> Score:
    scorer = check_scoring(estimator, scoring)
    lock = threading.Lock()  # a user's scorer need not be safe in threads
    takes_weights = True

    def score(model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
        if scoring is None and isinstance(model, FoldSVC):  # checks would double its time
            return np.average(model.predict(X) == y, weights=params.get("sample_weight"))
        with lock:
            return call(model, X, y, params)

    def call(model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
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
