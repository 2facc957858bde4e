"""The way from a user's rows to a model's margins, for kernel and linear estimators alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from svmkit._estimators.lifecycle import Estimator
from svmkit._model.predictor import Predictor
from svmkit._threads import Workers
from svmkit._typing import Floats


class MarginEstimator(Estimator):
    def _new_rows(self, X: Any) -> Any:
        """Return X checked for prediction, or raise if the estimator is not fitted."""
        raise NotImplementedError

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        raise NotImplementedError

    def _require_agreement(self, agrees: bool | np.bool_) -> None:
        """The compiled loops trust a model's sizes, and a loaded or edited one may break them."""
        if not agrees:
            raise ValueError(f"The fitted attributes of this {type(self).__name__} do not agree.")

    def _evaluate(self, X: Any, reduce: Callable[[Floats], np.ndarray]) -> np.ndarray:
        """Return `reduce` of the margins of checked rows, with the rows first."""
        with Workers(self.n_jobs) as workers:
            return self._predictor(X, workers).evaluate(X, reduce)

    def _single_margin(self, X: Any) -> Floats:
        return self._evaluate(self._new_rows(X), lambda margins: margins[0])


class MarginRegressor(RegressorMixin, MarginEstimator):
    def predict(self, X: Any) -> Floats:
        """Return the predicted target of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._single_margin(X)
