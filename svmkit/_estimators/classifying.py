"""Labels, scores and probabilities from the binary machines of a multiclass scheme."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from svmkit import _validation as rules
from svmkit._estimators.inputs import Labels
from svmkit._estimators.predicting import MarginEstimator
from svmkit._fit.calibration import assign_folds
from svmkit._model.schemes import SCHEMES, Scheme
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices

SCHEME_RULES = {
    "probability": rules.BOOLEAN | rules.one_of("deprecated"),
    "decision_function_shape": rules.one_of("ovr", "ovo"),
    "break_ties": rules.BOOLEAN,
    "multi_class": rules.one_of(*SCHEMES),
}
_NO_PAIRS = "multi_class='ovr' has no pairs of classes, so decision_function_shape must be 'ovr'."


def offers_probabilities(estimator: SchemeClassifier) -> bool:
    if estimator._wants_probabilities() or len(getattr(estimator, "probA_", ())):
        return True
    raise AttributeError("predict_proba is not available when probability=False")


class SchemeClassifier(ClassifierMixin, MarginEstimator):
    class_weight: Any
    probability: bool | str
    multi_class: str
    decision_function_shape: str
    break_ties: bool
    random_state: Any
    intercept_: Floats

    def _wants_probabilities(self) -> bool:
        return not isinstance(self.probability, str) and bool(self.probability)

    def _begin_scheme(self, y: np.ndarray, counts: Floats) -> Labels:
        """Fix the classes and the scheme."""
        if self.multi_class == "ovr" and self.decision_function_shape == "ovo":
            raise ValueError(_NO_PAIRS)
        labels = self._encode_labels(y, self.class_weight, counts)
        self._multi_class = self.multi_class
        self._present = labels.totals > 0
        self._break_ties = bool(self.break_ties)
        self._decision_weights = self.class_weight_.copy()
        return labels

    def _folds(self, members: list[Indices], n_rows: int) -> Indices | None:
        """Return each row's calibration fold, if probabilities are wanted."""
        if not self._wants_probabilities():
            return None
        return assign_folds(members, n_rows, check_random_state(self.random_state))

    def _publish_sigmoids(self, sigmoids: Floats | None) -> None:
        slope, bias = np.empty((2, 0)) if sigmoids is None else sigmoids
        self.probA_ = slope.copy()
        self.probB_ = self._sign() * bias

    def _scheme(self) -> Scheme:
        return Scheme(self._multi_class, self._present, getattr(self, "_label_order", None))

    def _checked_scheme(self) -> Scheme:
        scheme = self._scheme()
        self._require_agreement(
            np.shape(self.classes_) == (scheme.n_classes,)
            and np.size(self.intercept_) == scheme.n_machines
            and np.shape(self.probA_) == np.shape(self.probB_) in ((0,), (scheme.n_machines,))
        )
        return scheme

    def _sign(self) -> float:
        """LIBSVM's sigmoid for two classes is for the first, and our machine for the second."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _class_indices(self, X: Any) -> Indices:
        """Return the place in `classes_` of each checked row's prediction."""
        scheme = self._checked_scheme()
        if len(self.probA_):
            weights = self._probability_weights()[:, None]
            return self._evaluate(X, lambda z: scheme.best(weights * self._probabilities(z)))
        with Workers(self.n_jobs) as workers:
            return self._predictor(X, workers).labels(X, scheme, self._break_ties)

    def _probability_weights(self) -> Floats:
        """Return the factors on the probabilities in `predict`. Format 1 had them built in."""
        return getattr(self, "_decision_weights", np.ones(len(self.classes_)))

    def _probabilities(self, margins: Floats) -> Floats:
        slope, bias = np.array([self.probA_, self.probB_], float)[:, :, None]
        return self._scheme().probabilities(-(slope * margins + self._sign() * bias))

    def decision_function(self, X: Any) -> Floats:
        """Return the margins, also when ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value that is positive for the second. With more, a column per
            class, or per pair if ``decision_function_shape="ovo"``.
        """
        self._check_fitted()
        scheme = self._checked_scheme()
        if scheme.n_classes == 2:
            return self._single_margin(X)
        if self.decision_function_shape == "ovr":
            return self._evaluate(self._new_rows(X), scheme.scores)
        if not scheme.is_pairwise:
            raise ValueError(_NO_PAIRS)
        return self._evaluate(self._new_rows(X), lambda margins: margins)

    def predict(self, X: Any) -> np.ndarray:
        """Return the class of each row.

        With ``probability=True``, it has the largest probability times ``class_weight_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        self._check_fitted()
        if self._break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        return np.take(self.classes_, self._class_indices(self._new_rows(X)))

    @available_if(offers_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return each class's probability. Needs ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        X = self._new_rows(X)
        self._checked_scheme()
        if not len(self.probA_):
            raise NotFittedError("predict_proba needs a fit with probability=True")
        return self._evaluate(X, self._probabilities)

    @available_if(offers_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Minus infinity for a class that had no weight.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
