"""What the regressors share."""

from __future__ import annotations

import numpy as np
from sklearn.base import RegressorMixin

from svmkit._estimators.base import Estimator
from svmkit._fit.problems import Targets
from svmkit._typing import Collection, Floats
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
