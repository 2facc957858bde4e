"""What the regressors share."""

from __future__ import annotations

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from svmkit._estimators.base import Estimator
from svmkit._fit.problems import Targets
from svmkit._typing import Collection, Floats, Matrix
from svmkit._validation import checked_targets


class Regressor(RegressorMixin, Estimator):
    def _problems(self, y: Matrix, sample_weight: Floats) -> Targets:
        return Targets(checked_targets(y), sample_weight)

    def predict(self, X: Collection) -> Floats:
        """Return the predicted targets of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, with a column for each target if y had several.
        """
        return self._margins(X, self._model())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._takes_several_outputs
        return tags
