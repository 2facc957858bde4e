"""A fitted model as a value. An estimator only shows it as scikit-learn's attributes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from svmkit._model.expansion import KernelExpansion
from svmkit._model.predictor import KernelPredictor, LinearPredictor, Predictor
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Matrix


class LinearWeights(NamedTuple):
    """margins = coef @ X' + intercept."""

    coef: Matrix  # of shape (n_models, n_features); for a prediction, also as `laid_out` gives it
    intercept: Floats  # of shape (n_models,)
    support: Indices | None = None  # the training samples with a dual coefficient in any model


@dataclass(frozen=True)
class Classes:
    """The way from margins, of shape (n_models, n_samples), to labels and probabilities."""

    labels: np.ndarray
    scheme: Scheme
    class_weight: Floats
    break_ties: bool = False
    #: A and B of each model's P(positive) = 1 / (1 + exp(A * margin + B)), of shape (2, n_models).
    sigmoids: Floats | None = None
    #: The factors on the probabilities when a label is chosen. None is all ones.
    decision_weights: Floats | None = None
    #: Whether the margins are log-odds as they stand, which then needs no sigmoids.
    has_log_odds: bool = False

    @property
    def has_probabilities(self) -> bool:
        return self.has_log_odds or self.sigmoids is not None

    @property
    def factors(self) -> Floats:
        return np.ones(len(self.labels)) if self.decision_weights is None else self.decision_weights

    def probabilities(self, margins: Floats) -> Floats:
        """Return a row for each class."""
        if self.sigmoids is None:
            return self.scheme.probabilities(margins)
        negated = -self.sigmoids[:, :, None]
        logits = negated[0] * margins
        logits += negated[1]
        return self.scheme.probabilities(logits)

    def scores(self, margins: Floats) -> Floats:
        """Return a row for each class; or for two classes one value, positive for the second."""
        if len(self.labels) == 2:
            return margins[0] + np.diff(np.log(self.factors)) if self.has_log_odds else margins[0]
        if self.has_log_odds:
            return np.log(np.maximum(self._merits(margins), np.finfo(float).tiny))
        return self.scheme.scores(margins)

    def predicted(self, predictor: Predictor) -> Indices:
        """Return each sample's index in `labels`."""
        if self.has_probabilities:
            return predictor.evaluate(lambda margins: self.scheme.best(self._merits(margins)))
        return predictor.labels(self.scheme, self.break_ties)

    def predict(self, predictor: Predictor) -> Matrix:
        """Return the samples' labels, in the form of the y that was fitted."""
        return self.labels.take(self.predicted(predictor))

    def _merits(self, margins: Floats) -> Floats:
        return self.factors[:, None] * self.probabilities(margins)


@dataclass(frozen=True)
class Indicator(Classes):
    """The columns of an indicator matrix, under the `Multilabel` scheme.

    `class_weight` has shape (n_labels, 2), for the samples without and with each label.
    """

    is_sparse: bool = False

    def scores(self, margins: Floats) -> Floats:
        return margins

    def predicted(self, predictor: Predictor) -> Indices:
        """Return 0 or 1 for each sample and label. As in scikit-learn, the margin decides."""
        return predictor.evaluate(lambda margins: (margins > 0).astype(np.intp))

    def predict(self, predictor: Predictor) -> Matrix:
        if not self.is_sparse:
            return self.predicted(predictor)
        parts = predictor.by_chunk(lambda margins: sparse.csr_array(margins.T > 0))
        return sparse.vstack(parts, "csr", np.intp)


class Model(NamedTuple):
    """Binary models, each of which gives a sample a margin; for a classifier, with its classes."""

    function: KernelExpansion | LinearWeights
    classes: Classes | None = None

    @property
    def n_outputs(self) -> int:
        """The columns of the y that was fitted: its labels or targets, or else 1."""
        is_one = self.classes is not None and not isinstance(self.classes, Indicator)
        return 1 if is_one else len(self.function.intercept)

    def predicting(self, X: Collection, n_jobs: int | None) -> Predictor:
        """Return a context that gives the margins of checked samples, a chunk at a time."""
        function = self.function
        workers = Workers(n_jobs)
        if isinstance(function, LinearWeights):
            return LinearPredictor(function.coef, function.intercept, X, workers)
        if function.weights is not None:
            return LinearPredictor(function.weights, function.intercept, X, workers)
        return KernelPredictor(function, X, workers)
