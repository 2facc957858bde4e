"""What the regressors share."""

from __future__ import annotations

import numpy as np
from sklearn.base import RegressorMixin

from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import on_host
from svmkit._fit.problems import Targets
from svmkit._typing import Collection, Floats, Vector
from svmkit._validation import checked_targets


class Regressor(RegressorMixin, Estimator):
    def _problems(self, y: np.ndarray, sample_weight: Floats) -> Targets:
        return Targets(checked_targets(y), sample_weight)

    def predict(self, X: Collection) -> Floats:
        """Return the predicted target of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.
        """
        return self._single_margin(X)

    def score(self, X: Collection, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the coefficient of determination of ``predict(X)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.
        y : array-like of shape (n_samples,)
            The true targets.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each sample counts.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is as good as the mean of y.
        """
        return super().score(X, on_host(y), on_host(sample_weight))
