"""What the linear estimators share: weights, an intercept, and predictions from them."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from svmkit._estimators.inputs import dense_floats, users_sparse
from svmkit._estimators.predicting import MarginEstimator
from svmkit._model.predictor import LinearPredictor, Predictor
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Mask, Matrix
from svmkit._validation import canonical


class LinearEstimator(MarginEstimator):
    coef_: Matrix
    intercept_: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")  # as in scikit-learn, assigned arrays make a model too

    def _dense_coef(self) -> Floats:
        return np.atleast_2d(dense_floats(self.coef_, "coef_"))

    def _weights(self) -> tuple[Matrix, Floats]:
        """Return `coef_` and `intercept_` with a line for each machine, in checked forms."""
        coef = canonical(self.coef_, "coef_") if sparse.issparse(self.coef_) else self._dense_coef()
        intercept = np.asarray(self.intercept_, np.float64)
        self._require_agreement(
            coef.ndim == 2
            and coef.shape[1] == getattr(self, "n_features_in_", coef.shape[1])
            and intercept.shape in ((), (1,), coef.shape[:1])
        )
        return coef, np.broadcast_to(intercept, coef.shape[0])

    def _new_rows(self, X: Any) -> Any:
        self._check_fitted()
        return self._validate(X, reset=False, ensure_all_finite=False)

    def _predictor(self, X: Any, workers: Workers) -> Predictor:
        coef, intercept = self._weights()
        if X.shape[1] != coef.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but coef_ has {coef.shape[1]}.")
        return LinearPredictor(coef, intercept, X, workers)


class LinearClassifier(ClassifierMixin, LinearEstimator):
    """One machine for two classes, positive for the second; otherwise one per class."""

    _present: Mask

    def _scheme(self) -> Scheme:
        k = len(self.classes_)
        present = getattr(self, "_present", np.ones(k, bool))
        scheme = Scheme("ovr", present if len(present) == k else np.ones(k, bool))
        n_machines = self.coef_.shape[0] if sparse.issparse(self.coef_) else len(self._dense_coef())
        self._require_agreement(n_machines == scheme.n_machines)
        return scheme

    def _class_indices(self, X: Any) -> Indices:
        return self._evaluate(X, self._scheme().labels)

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
        X = self._new_rows(X)
        if not hasattr(self, "classes_"):  # assigned weights need none to give margins
            return self._evaluate(X, lambda z: z if len(z) > 1 else z[0])
        scheme = self._scheme()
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
        return np.take(self.classes_, codes)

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
