"""What an exported estimator returns."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from svmkit._estimators.access import fitted_model
from svmkit._interchange.exporting import refusal, whole_numbers
from svmkit._model.model import Indicator
from svmkit._model.packed import n_pairs
from svmkit.onnx._graph import TINY, Graph
from svmkit.onnx._margins import margins
from svmkit.onnx._schemes import SchemeNodes
from svmkit.onnx._wrappers import Second, of_probabilities


class Output(NamedTuple):
    name: str
    kind: type  # int, str, or float for the precision of the input
    shape: list[int | None]


class Layout(NamedTuple):
    """Of a classifier's outputs."""

    has_two: bool = False  # the label and a column for each class, as skl2onnx has them
    has_indices: bool = False  # for labels
    has_class_labels: bool = False


class Answers(NamedTuple):
    """Tensors. Those that a model lacks are empty names."""

    scores: str  # `decision_function`, or a regressor's predictions
    indices: str = ""  # in `classes_`; for outliers and several labels, what `predict` gives
    probabilities: str = ""


def declared(model: BaseEstimator, layout: Layout) -> list[Output]:
    """Return the outputs. The first two are in the places that skl2onnx gives them."""
    fitted = fitted_model(model)
    if is_regressor(model):
        return [Output("variable", float, [None, fitted.n_outputs])]
    if not (classes := fitted.classes):
        return [Output("label", int, [None]), Output("scores", float, [None])]
    k = len(model.classes_)
    kind = int if layout.has_indices or labels(model).dtype.kind == "i" else str
    label = Output("label", kind, [None])
    scores = Output("scores", float, [None, n_pairs(k) if _scores_pairs(model) and k > 2 else k])
    probabilities = Output("probabilities", float, [None, k])
    if isinstance(classes, Indicator):
        label = label._replace(shape=[None, k])
    elif k == 2 and not layout.has_two:
        scores = scores._replace(shape=[None])
    outputs = [label, *[probabilities] * classes.has_probabilities, scores]
    if layout.has_two:
        outputs = [label, probabilities._replace(shape=[None, k if scores.shape[1] == k else None])]
    return outputs + [Output("class_labels", kind, [k])] * layout.has_class_labels


def answers(g: Graph, model: BaseEstimator, X: str) -> Answers:
    function, classes = fitted_model(model)
    values = margins(g, function, X)
    if is_regressor(model):
        return Answers(values)
    if not classes:
        values = g.take(values, 0)
        return Answers(values, g.take([-1, 1], g.integers(g("Greater", values, 0.0)), axis=0))
    scheme = classes.scheme
    nodes = SchemeNodes(g, scheme)
    probabilities = merits = ""
    if classes.has_probabilities:
        logits = values
        if classes.sigmoids is not None:
            slope, bias = classes.sigmoids
            logits = g("Sub", g("Mul", values, -slope), bias)
        probabilities = nodes.probabilities(logits)
    if isinstance(classes, Indicator):
        return Answers(values, g.integers(g("Greater", values, 0.0)), probabilities)
    if probabilities:
        merits = g("Mul", probabilities, classes.factors)
    indices = nodes.best(merits) if merits else nodes.labels(values, classes.break_ties)
    if scheme.n_classes == 2:
        scores = g.take(values, 0)
        if classes.has_log_odds:
            scores = g("Add", scores, np.diff(np.log(classes.factors)))
    elif classes.has_log_odds:
        scores = g("Log", g("Max", merits, TINY))
    elif not _scores_pairs(model):
        scores = nodes.scores(values)
    elif scheme.is_pairwise:
        scores = values
    else:
        raise refusal(model, "ONNX", "multi_class='ovr' needs decision_function_shape='ovr'")
    return Answers(scores, g.take(indices, 0), probabilities)


def arranged(
    g: Graph, model: BaseEstimator, own: Answers, layout: Layout, second: Second
) -> list[str]:
    """Return the tensors of `declared`."""
    if is_regressor(model):
        return [own.scores]
    if not (classes := fitted_model(model).classes):
        return [own.indices, own.scores]
    is_one_label = not isinstance(classes, Indicator)
    k = len(classes.labels)
    names = np.arange(k) if layout.has_indices else labels(model)
    label = g.take(names, own.indices, axis=0) if is_one_label else own.indices
    if not layout.has_two:
        rest = [own.probabilities, own.scores] if own.probabilities else [own.scores]
    elif second == "votes":
        rest = [g.take(np.eye(k), own.indices, axis=0)]
    elif second != "scores":
        rest = [of_probabilities(g, own.probabilities, second)]
    elif k == 2 and is_one_label:
        rest = [g("Mul", g("Reshape", own.scores, [-1, 1]), [-1.0, 1.0])]
    else:
        rest = [own.scores]
    return [label, *rest, *([g.constant(names)] if layout.has_class_labels else [])]


def _scores_pairs(model: BaseEstimator) -> bool:
    return getattr(model, "decision_function_shape", "ovr") == "ovo"


def labels(model: BaseEstimator) -> np.ndarray:
    if all(isinstance(label, str) for label in model.classes_):
        return model.classes_.astype(object)
    if (numbers := whole_numbers(model.classes_, 64)) is None:
        raise refusal(model, "ONNX", "its labels are neither text nor 64-bit integers")
    return numbers
