"""Labels, scores and probabilities from the binary models of a multiclass scheme."""

from __future__ import annotations

from typing import ClassVar, get_args

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from svmkit import _validation as rules
from svmkit._estimators.base import Estimator
from svmkit._fit.driver import Report
from svmkit._fit.labels import encode_labels
from svmkit._fit.problems import ClassProblems
from svmkit._model.model import Classes, Model
from svmkit._model.schemes import Scheme
from svmkit._typing import (
    Collection,
    Floats,
    Indices,
    Mask,
    SchemeName,
)

SCHEME_RULES = {
    "probability": rules.BOOLEAN | rules.one_of("deprecated"),
    "decision_function_shape": rules.one_of("ovr", "ovo"),
    "break_ties": rules.BOOLEAN,
    "multi_class": rules.one_of(*get_args(SchemeName)),
}
_NO_PAIRS = "multi_class='ovr' has no pairs of classes, so decision_function_shape must be 'ovr'."


def offers_probabilities(estimator: Classifier) -> bool:
    is_calibrated = len(getattr(estimator, "probA_", ())) > 0
    if estimator._has_log_odds or estimator._wants_probabilities() or is_calibrated:
        return True
    raise AttributeError("predict_proba is not available when probability=False")


class Classifier(ClassifierMixin, Estimator):
    _has_log_odds: ClassVar[bool] = False  # as in `Classes`
    # What a fit keeps of its `Classes`. These defaults are for a model of assigned attributes.
    _multi_class: SchemeName = "ovr"
    _present: Mask | None = None
    _label_order: Indices | None = None
    _break_ties = False
    _decision_weights: Floats | None = None

    def _wants_probabilities(self) -> bool:
        probability = getattr(self, "probability", False)
        return not isinstance(probability, str) and bool(probability)

    def _wants_pairs(self) -> bool:
        return getattr(self, "decision_function_shape", "ovr") == "ovo"

    def _problems(self, y: np.ndarray, sample_weight: Floats) -> ClassProblems:
        if self.multi_class == "ovr" and self._wants_pairs():
            raise ValueError(_NO_PAIRS)
        labels = encode_labels(y, self.class_weight, sample_weight)
        random = check_random_state(self.random_state) if self._wants_probabilities() else None
        return ClassProblems(labels, self.multi_class, bool(self.break_ties), random)

    def _publish(self, model: Model, report: Report) -> None:
        assert model.classes is not None
        self._publish_classes(model.classes)
        super()._publish(model, report)

    def _publish_classes(self, classes: Classes) -> None:
        self.classes_ = classes.labels
        self.class_weight_ = classes.class_weight
        self._multi_class = classes.scheme.name
        self._present = classes.scheme.present
        self._label_order = classes.scheme.tie_order
        self._break_ties = classes.break_ties
        self._decision_weights = classes.decision_weights
        if hasattr(self, "probability"):
            slope, bias = np.empty((2, 0)) if classes.sigmoids is None else classes.sigmoids
            self.probA_ = slope.copy()
            self.probB_ = self._sigmoid_sign() * bias

    def _classes(self) -> Classes | None:
        if not hasattr(self, "classes_"):  # assigned weights need none to give margins
            return None
        labels = np.asarray(self.classes_)
        self._require_agreement(labels.ndim == 1)
        present = self._present
        if present is None or len(present) != len(labels):
            present = np.ones(len(labels), bool)
        scheme = Scheme(self._multi_class, present, self._label_order)
        slope = np.asarray(getattr(self, "probA_", ()))
        bias = np.asarray(getattr(self, "probB_", ()))
        self._require_agreement(slope.shape == bias.shape in ((0,), (scheme.n_models,)))
        sigmoids = None
        if len(slope):
            sigmoids = np.array([slope, bias], float)
            sigmoids[1] *= self._sigmoid_sign()
        return Classes(
            labels,
            scheme,
            self.class_weight_ if hasattr(self, "class_weight_") else np.ones(len(labels)),
            self._break_ties,
            sigmoids,
            self._decision_weights,
            self._has_log_odds,
        )

    def _sigmoid_sign(self) -> float:
        """LIBSVM's sigmoid for two classes is for the first, and our model for the second."""
        return -1.0 if len(self.classes_) == 2 else 1.0

    def decision_function(self, X: Collection) -> Floats:
        """Return the margins, also when ``probability=True``.

        ``RVC`` returns the log of each class's probability times its class weight, and for two
        classes the second's less the first's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_classes) or (n_samples, n_pairs)
            With two classes, one value that is positive for the second. With more, a column per
            class, or per pair if ``decision_function_shape="ovo"``.
        """
        model = self._model()
        classes = model.classes
        gives_pairs = classes and self._wants_pairs() and classes.scheme.n_classes != 2
        if classes and gives_pairs and not classes.scheme.is_pairwise:
            raise ValueError(_NO_PAIRS)
        with self._predictor(X, model) as predictor:
            if classes and not gives_pairs:
                return predictor.evaluate(classes.scores)
            return predictor.evaluate(lambda margins: margins[0] if len(margins) == 1 else margins)

    def predict(self, X: Collection) -> np.ndarray:
        """Return the class of each sample.

        If the model has probabilities, it is the class with the largest probability times
        ``class_weight_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        model = self._model()
        if model.classes is None:
            raise AttributeError(f"This {type(self).__name__} needs classes_ to predict labels.")
        if self._break_ties and self._wants_pairs():
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        with self._predictor(X, model) as predictor:
            return model.classes.labels.take(model.classes.predicted(predictor))

    @available_if(offers_probabilities)
    def predict_proba(self, X: Collection) -> Floats:
        """Return each class's probability. An SVM needs ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        model = self._model()
        if not (model.classes and model.classes.has_probabilities):
            raise NotFittedError("predict_proba needs a fit with probability=True")
        with self._predictor(X, model) as predictor:
            return predictor.evaluate(model.classes.probabilities)

    @available_if(offers_probabilities)
    def predict_log_proba(self, X: Collection) -> Floats:
        """Return the logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Minus infinity for a class that had no weight.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))
