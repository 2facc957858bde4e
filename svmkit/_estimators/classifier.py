"""Labels, scores and probabilities from the binary models of a scheme."""

from typing import ClassVar, Literal, get_args

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if

from svmkit import _validation as rules
from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import for_user, on_host
from svmkit._fit.driver import Report
from svmkit._fit.labels import encode_indicator, encode_labels
from svmkit._fit.problems import ClassProblems, LabelProblems, Problems
from svmkit._model.model import Classes, Indicator, Model
from svmkit._model.schemes import Multilabel, Scheme
from svmkit._typing import (
    Collection,
    Floats,
    Indices,
    Mask,
    Matrix,
    SchemeName,
    Vector,
)

SCHEME_RULES = {
    "probability": rules.BOOLEAN | rules.one_of("deprecated"),
    "decision_function_shape": rules.one_of("ovr", "ovo"),
    "break_ties": rules.BOOLEAN,
    "multi_class": rules.one_of(*get_args(SchemeName.__value__)),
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
    _indicator: Literal["dense", "sparse"] | None = None  # the form of y, if it had several labels

    def _wants_probabilities(self) -> bool:
        probability = getattr(self, "probability", False)
        return not isinstance(probability, str) and bool(probability)

    def _wants_pairs(self) -> bool:
        return getattr(self, "decision_function_shape", "ovr") == "ovo"

    def _calibration_random(self) -> np.random.RandomState | None:
        return check_random_state(self.random_state) if self._wants_probabilities() else None

    def _problems(self, y: Matrix, sample_weight: Floats) -> Problems:
        random = self._calibration_random()
        if y.ndim == 2:
            return LabelProblems(encode_indicator(y, self.class_weight, sample_weight), random)
        if self.multi_class == "ovr" and self._wants_pairs():
            raise ValueError(_NO_PAIRS)
        labels = encode_labels(y, self.class_weight, sample_weight)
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
        self._indicator = None
        if isinstance(classes, Indicator):
            self._indicator = "sparse" if classes.is_sparse else "dense"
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
        scheme = Multilabel.of(len(labels)) if self._indicator else scheme
        slope = np.asarray(getattr(self, "probA_", ()))
        bias = np.asarray(getattr(self, "probB_", ()))
        self._require_agreement(slope.shape == bias.shape in ((0,), (scheme.n_models,)))
        sigmoids = None
        if len(slope):
            sigmoids = np.array([slope, bias], float)
            sigmoids[1] *= self._sigmoid_sign()
        factors = self.class_weight_ if hasattr(self, "class_weight_") else np.ones(len(labels))
        if self._indicator:
            is_sparse = self._indicator == "sparse"
            return Indicator(labels, scheme, factors, sigmoids=sigmoids, is_sparse=is_sparse)
        return Classes(
            labels,
            scheme,
            factors,
            self._break_ties,
            sigmoids,
            self._decision_weights,
            self._has_log_odds,
        )

    def _sigmoid_sign(self) -> float:
        """LIBSVM's sigmoid for two classes is for the first, and our model for the second."""
        return -1.0 if len(self.classes_) == 2 and not self._indicator else 1.0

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
            class, or per pair if ``decision_function_shape="ovo"``. After a fit on an indicator
            matrix, a column per label.
        """
        model = self._model()
        classes = model.classes
        if not classes or self._indicator:
            return self._margins(X, model)
        if self._wants_pairs() and classes.scheme.n_classes != 2:
            if not classes.scheme.is_pairwise:
                raise ValueError(_NO_PAIRS)
            return self._margins(X, model)
        with self._predictor(X, model) as predictor:
            return predictor.evaluate(classes.scores)

    def predict(self, X: Collection) -> Matrix:
        """Return the class of each sample, or its labels.

        If the model has probabilities, it is the class with the largest probability times
        ``class_weight_``. Each of several labels is given where its margin is positive.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        {ndarray, sparse matrix} of shape (n_samples,) or (n_samples, n_labels)
            Labels from ``classes_``. After a fit on an indicator matrix, such a matrix, which is
            sparse if that was.
        """
        model = self._model()
        if model.classes is None:
            raise AttributeError(f"This {type(self).__name__} needs classes_ to predict labels.")
        if self._break_ties and self._wants_pairs():
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        with self._predictor(X, model) as predictor:
            labels = model.classes.predict(predictor)
        return for_user(labels) if self._indicator else labels

    def score(self, X: Collection, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the accuracy of ``predict(X)``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            The true labels.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each sample counts.

        Returns
        -------
        float
            The share of the samples whose labels are all right.
        """
        return super().score(X, on_host(y), on_host(sample_weight))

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
            In the order of ``classes_``. Those of several labels need not sum to 1.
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # `multi_output` would promise several columns of any classes.
        tags.classifier_tags.multi_label = self._takes_several_outputs
        return tags
