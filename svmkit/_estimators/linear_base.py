"""What the linear estimators share: weights and an intercept."""

from typing import Self

import numpy as np
from scipy import sparse

from svmkit._estimators.base import Estimator
from svmkit._estimators.classifier import Classifier
from svmkit._estimators.inputs import dense_floats, users_sparse
from svmkit._model.model import LinearWeights
from svmkit._typing import Floats, Matrix
from svmkit._validation import canonical


class LinearEstimator(Estimator):
    coef_: Matrix
    intercept_: Floats | float

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")  # as in scikit-learn, assigned arrays make a model too

    def _dense_coef(self) -> Floats:
        return np.atleast_2d(dense_floats(self.coef_, "coef_"))

    def _function(self) -> LinearWeights:
        coef = canonical(self.coef_, "coef_") if sparse.issparse(self.coef_) else self._dense_coef()
        intercept = np.asarray(self.intercept_, np.float64)
        self._require_agreement(
            coef.ndim == 2
            and coef.shape[1] == getattr(self, "n_features_in_", coef.shape[1])
            and intercept.shape in ((), (1,), coef.shape[:1])
        )
        return LinearWeights(coef, np.full(coef.shape[0], intercept))


class LinearClassifier(Classifier, LinearEstimator):
    """One binary model for two classes, positive for the second; otherwise one per class."""

    def sparsify(self) -> Self:
        """Store ``coef_`` as a sparse matrix, which saves memory if most of it is zero.

        Returns
        -------
        self : object
            The estimator.
        """
        self._check_fitted()
        self.coef_ = users_sparse(self.coef_)
        return self

    def densify(self) -> Self:
        """Store ``coef_`` as an array again.

        Returns
        -------
        self : object
            The estimator.
        """
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self
