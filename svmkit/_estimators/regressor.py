"""What the regressors share."""

from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import on_host
from svmkit._fit.problems import Targets
from svmkit._typing import Collection, Floats, Matrix, Vector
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

    def score(self, X: Collection, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the coefficient of determination of ``predict(X)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The true targets. The scores of several are averaged.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each sample counts.

        Returns
        -------
        float
            1 for a perfect fit, and 0 for one that is as good as the mean of y.
        """
        return super().score(X, on_host(y), on_host(sample_weight))
