"""What the linear estimators share: weights, an intercept, and predictions from them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from svmkit._estimators.inputs import users_sparse
from svmkit._estimators.predicting import MarginEstimator
from svmkit._model.predictor import LinearPredictor, Predictor
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Mask, Matrix


class LinearEstimator(MarginEstimator):
    coef_: Matrix
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _dense_coef(self) -> Floats:
        return np.atleast_2d(self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_)

    def _new_rows(self, X: Any) -> Any:
        self._check_fitted()
        return self._validate(X, reset=False, ensure_all_finite=False)

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        coef = self.coef_ if sparse.issparse(self.coef_) else np.atleast_2d(self.coef_)
        return LinearPredictor(coef, np.broadcast_to(self.intercept_, coef.shape[0]), X, workers)


class LinearClassifier(ClassifierMixin, LinearEstimator):
    """One machine for two classes, positive for the second; otherwise one per class."""

    _present: Mask

    def _class_indices(self, X: Any) -> Indices:
        return self._evaluate(X, Scheme("ovr", self._present).labels)

    def decision_function(self, X: Any) -> Floats:
        """Return ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one value that is positive for the second.
        """
        X, scheme = self._new_rows(X), Scheme("ovr", self._present)
        return self._evaluate(X, scheme.scores if scheme.n_classes > 2 else lambda z: z[0])

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        codes = self._class_indices(self._new_rows(X))
        return self.classes_.take(codes)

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
