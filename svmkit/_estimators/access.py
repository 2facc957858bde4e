"""The way between an estimator and the value that it has fitted."""

import numpy as np
from sklearn.utils import assert_all_finite

from svmkit._estimators.base import Estimator
from svmkit._fit.driver import Report
from svmkit._migration import FORMAT_VERSION
from svmkit._model.model import LinearWeights, Model
from svmkit._typing import Collection


def fitted_model(estimator: Estimator) -> Model:
    """Return the model in the estimator's attributes, after a check that they agree."""
    return estimator._model()._replace(function=estimator._function())


def with_model[AnyEstimator: Estimator](estimator: AnyEstimator, model: Model) -> AnyEstimator:
    """Make a new estimator a fitted one, with a model that comes from elsewhere."""
    estimator._publish(model, Report.blank(len(model.function.intercept), np.nan))
    estimator._format_version = FORMAT_VERSION
    return estimator


def threshold_shift(estimator: Estimator) -> float:
    """Return what a `false_alarm_rate` has added to the margins of the SVM that was solved."""
    return getattr(estimator, "_threshold_shift", 0.0)


def checked_samples(estimator: Estimator, X: Collection) -> Collection:
    """Return X as the estimator's model takes it."""
    model = fitted_model(estimator)
    X = estimator._new_samples(X, model)
    if isinstance(model.function, LinearWeights):
        assert_all_finite(X, input_name="X")
    return X
