"""What an exported estimator returns."""

from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from svmkit._estimators.access import fitted_model
from svmkit._interchange.exporting import refusal, whole_numbers
from svmkit._model.model import Indicator
from svmkit._model.packed import n_pairs
from svmkit.onnx._graph import Graph
from svmkit.onnx._margins import margins
from svmkit.onnx._schemes import SchemeNodes


class Output(NamedTuple):
    name: str
    kind: type  # int, str, or float for the precision of the input
    shape: list[int | None]


def declared(model: BaseEstimator) -> list[Output]:
    """Return the outputs. The first two are in the indices that skl2onnx gives them."""
    fitted = fitted_model(model)
    if is_regressor(model):
        return [Output("variable", float, [None, fitted.n_outputs])]
    if not (classes := fitted.classes):
        return [Output("label", int, [None]), Output("scores", float, [None])]
    k = len(model.classes_)
    probabilities = [Output("probabilities", float, [None, k])] * classes.has_probabilities
    if isinstance(classes, Indicator):
        return [Output("label", int, [None, k]), *probabilities, Output("scores", float, [None, k])]
    label = Output("label", int if _labels(model).dtype.kind == "i" else str, [None])
    columns = n_pairs(k) if _scores_pairs(model) else k
    return [label, *probabilities, Output("scores", float, [None] if k == 2 else [None, columns])]


def computed(g: Graph, model: BaseEstimator, X: str) -> list[str]:
    """Return the tensors of `declared`."""
    function, classes = fitted_model(model)
    values = margins(g, model, function, X)
    if is_regressor(model):
        return [values]
    if not classes:
        values = g.take(values, 0)
        return [g.take([-1, 1], g.integers(g("Greater", values, 0.0)), axis=0), values]
    scheme = classes.scheme
    nodes = SchemeNodes(g, scheme)
    probabilities = []
    if classes.sigmoids is not None:
        slope, bias = classes.sigmoids
        logits = g("Sub", g("Mul", values, -slope), bias)
        probabilities = [nodes.probabilities(logits)]
    if isinstance(classes, Indicator):
        return [g.integers(g("Greater", values, 0.0)), *probabilities, values]
    if probabilities:
        indices = nodes.best(g("Mul", probabilities[0], classes.factors))
    else:
        indices = nodes.labels(values, classes.break_ties)
    if scheme.n_classes == 2:
        scores = g.take(values, 0)
    elif not _scores_pairs(model):
        scores = nodes.scores(values)
    elif scheme.is_pairwise:
        scores = values
    else:
        raise refusal(model, "ONNX", "multi_class='ovr' needs decision_function_shape='ovr'")
    return [g.take(_labels(model), g.take(indices, 0), axis=0), *probabilities, scores]


def _scores_pairs(model: BaseEstimator) -> bool:
    return getattr(model, "decision_function_shape", "ovr") == "ovo"


def _labels(model: BaseEstimator) -> np.ndarray:
    if all(isinstance(label, str) for label in model.classes_):
        return model.classes_.astype(object)
    if (labels := whole_numbers(model.classes_, 64)) is None:
        raise refusal(model, "ONNX", "its labels are neither text nor 64-bit integers")
    return labels
