"""What an exported estimator returns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor

from svmkit._estimators.classifiers import KernelClassifier
from svmkit._interchange.exporting import refusal, whole_numbers
from svmkit.onnx._graph import Graph
from svmkit.onnx._margins import margins
from svmkit.onnx._schemes import SchemeNodes


class Output(NamedTuple):
    name: str
    kind: type  # int, str, or float for the precision of the input
    shape: list[int | None]


def declared(model: Any) -> list[Output]:
    """Return the outputs. The first two are in the places that skl2onnx gives them."""
    if is_regressor(model):
        return [Output("variable", float, [None, 1])]
    if not is_classifier(model):
        return [Output("label", int, [None]), Output("scores", float, [None])]
    k = len(model.classes_)
    outputs = [Output("label", int if _labels(model).dtype.kind == "i" else str, [None])]
    if _is_calibrated(model):
        outputs.append(Output("probabilities", float, [None, k]))
    columns = k * (k - 1) // 2 if _scores_pairs(model) else k
    return [*outputs, Output("scores", float, [None] if k == 2 else [None, columns])]


def computed(g: Graph, model: Any, X: str) -> list[str]:
    """Return the tensors of `declared`."""
    values = margins(g, model, X)
    if is_regressor(model):
        return [values]
    if not is_classifier(model):
        values = g.take(values, 0)
        return [g.take([-1, 1], g.integers(g("Greater", values, 0.0)), axis=0), values]
    is_kernel = isinstance(model, KernelClassifier)
    scheme = model._scheme()
    nodes = SchemeNodes(g, scheme)
    probabilities = []
    if _is_calibrated(model):
        logits = g("Sub", g("Mul", values, -model.probA_), model._sign() * model.probB_)
        probabilities = [nodes.probabilities(logits)]
        places = nodes.best(g("Mul", probabilities[0], model._probability_weights()))
    else:
        places = nodes.labels(values, is_kernel and model._break_ties)
    if scheme.n_classes == 2:
        scores = g.take(values, 0)
    elif not _scores_pairs(model):
        scores = nodes.scores(values)
    elif scheme.is_pairwise:
        scores = values
    else:
        raise refusal(model, "ONNX", "multi_class='ovr' needs decision_function_shape='ovr'")
    return [g.take(_labels(model), g.take(places, 0), axis=0), *probabilities, scores]


def _is_calibrated(model: Any) -> bool:
    return len(getattr(model, "probA_", ())) > 0


def _scores_pairs(model: Any) -> bool:
    return getattr(model, "decision_function_shape", "ovr") == "ovo"


def _labels(model: Any) -> np.ndarray:
    if all(isinstance(label, str) for label in model.classes_):
        return model.classes_.astype(object)
    if (labels := whole_numbers(model.classes_, 64)) is None:
        raise refusal(model, "ONNX", "its labels are neither text nor 64-bit integers")
    return labels
