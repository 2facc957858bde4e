"""What scikit-learn's wrappers need of a member.

skl2onnx's converters of wrappers take two tensors from a classifier: its labels, and a column for
each class. What that second one must hold, for the wrapper's answers to be scikit-learn's, depends
on the wrapper.
"""

from collections.abc import Iterator
from typing import Any, Literal

from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier
from sklearn.pipeline import Pipeline

from svmkit._compat import calibrates_probabilities
from svmkit._interchange.exporting import refusal
from svmkit.onnx._graph import Graph

_LEAST_PROBABILITY = 2.0**-52  # at which scikit-learn clips them too

type Second = Literal["probabilities", "logits", "logarithms", "scores", "votes"]


def last_step(estimator: BaseEstimator) -> BaseEstimator:
    """Return the estimator at the end of any pipelines and searches."""
    while True:
        if isinstance(estimator, Pipeline):
            estimator = estimator.steps[-1][1]
        elif isinstance(estimator, FrozenEstimator):
            estimator = estimator.estimator
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return estimator


def _members(wrapper: Any) -> Iterator[BaseEstimator]:
    state = getattr(wrapper, "__dict__", {})
    yield from state.get("estimators_", ())
    yield from (state[name] for name in ("estimator_", "final_estimator_") if name in state)
    yield from (own.estimator for own in state.get("calibrated_classifiers_", ()))


def wrapper_of(scope: Any, model: BaseEstimator) -> BaseEstimator | None:
    """Return the wrapper in conversion that has this model as a member, or at the end of one."""
    for operator in scope.operators.values():
        if any(last_step(member) is model for member in _members(operator.raw_operator)):
            return operator.raw_operator
    return None


def second_output(wrapper: BaseEstimator | None, model: BaseEstimator, raw_scores: bool) -> Second:
    usual: Second = "probabilities" if hasattr(model, "predict_proba") else "scores"
    is_calibrated = isinstance(wrapper, CalibratedClassifierCV)
    if is_calibrated and usual == "probabilities" and calibrates_probabilities():
        by_method: dict[str, Second] = {"sigmoid": "logits", "temperature": "logarithms"}
        return by_method.get(getattr(wrapper, "method", ""), usual)
    if is_calibrated or isinstance(wrapper, OneVsOneClassifier):
        return "scores"
    if isinstance(wrapper, VotingClassifier):
        return "votes" if wrapper.voting == "hard" else usual
    if isinstance(wrapper, TunedThresholdClassifierCV | FixedThresholdClassifier):
        second: Second = "scores" if wrapper.response_method == "decision_function" else usual
        if second == "scores" and getattr(wrapper, "threshold", 0) == "auto":
            reason = "skl2onnx takes threshold='auto' to be 0.5 for margins too. Set threshold=0"
            raise refusal(wrapper, "ONNX", reason)
        return second
    if isinstance(wrapper, StackingClassifier):
        for member, method in zip(wrapper.estimators_, wrapper.stack_method_, strict=True):
            if last_step(member) is model:
                if method == "predict":
                    raise refusal(
                        wrapper, "ONNX", "skl2onnx cannot stack by stack_method='predict'"
                    )
                return "scores" if method == "decision_function" else usual
    return "scores" if raw_scores else usual


def of_probabilities(g: Graph, probabilities: str, second: Second) -> str:
    if second == "probabilities":
        return probabilities
    clipped = g("Clip", probabilities, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    if second == "logits":
        return g("Log", g("Div", clipped, g("Sub", 1.0, clipped)))
    # Centred, because of two classes skl2onnx reads only the second's.
    logarithms = g("Log", clipped)
    return g("Sub", logarithms, g("Div", g.sum(logarithms), g.sum(g("Sign", clipped))))
