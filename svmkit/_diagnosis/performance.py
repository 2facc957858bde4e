"""What is wrong with a model's answers, whatever its solver has achieved."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.metrics import d2_pinball_score, r2_score

from svmkit._data.collection import dense
from svmkit._diagnosis import remedies
from svmkit._diagnosis.findings import Finding
from svmkit._diagnosis.members import Member
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._typing import Collection, Floats

# How much better than a constant a model must be: in R², and in the mean recall of the classes as a
# share of what there is to gain.
_LEAST_GAIN = 0.05
# The fall from the training score to the test score that is worth a word, in accuracy and in R². It
# must also be so many standard errors.
_LEAST_FALL = 0.1
_LEAST_FALL_OF_R2 = 0.2
_STANDARD_ERRORS = 3
# A one-class model may flag so many times its rate, and this much more.
_ALARM_FACTOR = 2
_ALARM_EXCESS = 0.05
# Times C, the spread of y from which the coefficients' bounds hold a fit back, if it explains less
# than this share of that spread.
_TARGET_SPREAD = 5
_LEAST_EXPLAINED = 0.5


class Outcome(NamedTuple):
    """A model's answers. `score` is accuracy, R² or D², or the share that is not flagged."""

    y: Any
    predicted: Any
    weights: Floats
    score: float
    error: float  # about the standard error of the score

    @classmethod
    def of(
        cls, model: BaseEstimator, X: Collection, y: Any, weights: Floats, quantile: float | None
    ) -> Outcome:
        used = weights > 0
        predicted = np.asarray(dense(model.predict(X)))
        predicted = (predicted if y is None else predicted.reshape(y.shape))[used]
        y = None if y is None else y[used]
        weights = weights[used]
        n = len(weights)
        if is_regressor(model):
            score = r2_score(y, predicted, sample_weight=weights) if n > 1 else math.nan
            if quantile is not None and n > 1:
                score = d2_pinball_score(y, predicted, sample_weight=weights, alpha=quantile)
            return cls(
                y, predicted, weights, float(score), min(1, abs(1 - score)) * math.sqrt(2 / n)
            )
        is_right = (predicted == (1 if y is None else y)).reshape(n, -1).all(axis=1)
        score = float(np.average(is_right, weights=weights))
        return cls(y, predicted, weights, score, math.sqrt(score * (1 - score) / n))


def about_answers(
    model: BaseEstimator, first: Member, train: Outcome, test: Outcome | None
) -> Iterator[Finding]:
    """`first` is the estimator whose parameters the remedies name."""
    svm = first.model
    if not (is_classifier(model) or is_regressor(model)):
        yield from _about_alarms(svm, train, test)
        return
    found = list(
        _about_targets(first, train) if is_regressor(model) else _about_classes(svm, train)
    )
    yield from found
    if not found and _gain(model, train) < _LEAST_GAIN:
        yield _useless(model, "its own training rows", remedies.to_fit_more(svm))
    elif test and _has_fallen(model, train, test):
        yield Finding(
            "overfit",
            f"The score falls from {train.score:.3f} on the training rows to {test.score:.3f} on "
            "the test rows, so the model has learned noise, or the two differ in kind.",
            f"{remedies.to_fit_less(svm)} Check that both were prepared in the same way.",
        )
    elif test and not found and _gain(model, test) < _LEAST_GAIN:
        yield _useless(model, "the test rows", "The features may say little about y.")


def _gain(model: BaseEstimator, outcome: Outcome) -> float:
    """Return the share of a constant model's errors that this one avoids. NaN if there are none."""
    y = outcome.y.reshape(len(outcome.y), -1)
    if (y == y[0]).all():
        return math.nan
    if is_regressor(model):
        return outcome.score
    gains = []
    for column, predicted in zip(y.T, outcome.predicted.reshape(y.shape).T, strict=True):
        codes = np.unique(column, return_inverse=True)[1]
        hits = np.bincount(codes, outcome.weights * (column == predicted))
        if len(hits) > 1:
            gains.append(((hits / np.bincount(codes, outcome.weights)).sum() - 1) / (len(hits) - 1))
    return float(np.mean(gains))


def _has_fallen(model: BaseEstimator, train: Outcome, test: Outcome) -> bool:
    least = _LEAST_FALL_OF_R2 if is_regressor(model) else _LEAST_FALL
    noise = _STANDARD_ERRORS * math.hypot(train.error, test.error)
    return train.score - test.score > max(least, noise)


def _useless(model: BaseEstimator, rows: str, remedy: str) -> Finding:
    constant = "a constant, such as the mean of y" if is_regressor(model) else "guessing"
    return Finding("useless", f"On {rows}, the model is hardly better than {constant}.", remedy)


def _about_targets(first: Member, train: Outcome) -> Iterator[Finding]:
    """`C` and `epsilon` are in the units of y."""
    svm = first.model
    spread = float(np.std(first.y, axis=0).max())
    is_bounded = hasattr(svm, "C") and not getattr(svm, "loss", "").startswith("squared")
    explained = np.std(train.predicted, axis=0) / np.maximum(np.std(train.y, axis=0), 1e-300)
    if is_bounded and spread > _TARGET_SPREAD * svm.C and np.min(explained) < _LEAST_EXPLAINED:
        cause = f"too large for C={svm.C:g}"
    elif 0 < spread <= getattr(svm, "epsilon", 0):
        cause = f"no larger than epsilon={svm.epsilon:g}"
    else:
        return
    yield Finding(
        "target_scale",
        f"y is unscaled: its standard deviation of {spread:.3g} is {cause}, so the predictions "
        f"stay near a constant. The training score is {train.score:.2f}.",
        "Scale y, with TransformedTargetRegressor(model, transformer=StandardScaler()).",
    )


def _about_classes(svm: BaseEstimator, train: Outcome) -> Iterator[Finding]:
    y, predicted = train[:2]
    if y.ndim > 1:
        classes = np.arange(y.shape[1])
        sizes = np.count_nonzero(y, axis=0)
        missed = (sizes > 0) & ~predicted.any(axis=0)
    else:
        classes, sizes = np.unique(y, return_counts=True)
        missed = ~np.isin(classes, predicted)
    if missed.any():
        listed = ", ".join(map(repr, classes[missed][:5].tolist()))
        balance = "For imbalanced classes set class_weight='balanced'. "
        yield Finding(
            "class",
            f"{missed.sum()} of {len(classes)} classes are never predicted, not even for their "
            f"own rows: {listed}, with {sizes[missed].sum() / sizes.sum():.1%} of the rows.",
            balance * (getattr(svm, "class_weight", None) != "balanced")
            + remedies.to_fit_more(svm),
        )


def _about_alarms(svm: Any, train: Outcome, test: Outcome | None) -> Iterator[Finding]:
    """A support vector that was left out would be flagged, which estimates the rate on new rows."""
    assert isinstance(svm, SupportVectorEstimator)
    rate = svm.false_alarm_rate or svm.nu
    if test:
        share = 1 - test.score
        noise = _STANDARD_ERRORS * test.error
        seen = f"flags {share:.0%} of the test rows"
    elif svm.false_alarm_rate:
        return
    else:
        share = len(svm.support_) / svm.shape_fit_[0]
        noise = _STANDARD_ERRORS * math.sqrt(share * (1 - share) / len(train.weights))
        seen = f"may flag up to {share:.0%} of new rows, which is its share of support vectors"
    if share > max(_ALARM_FACTOR * rate, rate + _ALARM_EXCESS, rate + noise):
        remedy = f"Set false_alarm_rate={rate:g}, which takes the threshold from held-out rows."
        yield Finding(
            "false_alarms",
            f"The model is meant to flag {rate:.1%} of normal rows, but it {seen}.",
            "Check that the test rows are normal, and like the training rows."
            if svm.false_alarm_rate
            else remedy,
        )
