"""The parsers and converters that skl2onnx calls.

A parser declares the outputs of a model that stands alone or ends a pipeline. The converter of a
wrapper declares its members' outputs itself, and skips their parsers.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from skl2onnx import update_registered_converter, update_registered_parser
from skl2onnx._parse import _apply_zipmap, _parse_sklearn, _parse_sklearn_pipeline
from skl2onnx.common import data_types as types
from skl2onnx.common._registration import get_converter, register_converter
from sklearn.base import BaseEstimator, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

import svmkit
from svmkit._estimators.base import Estimator
from svmkit._estimators.search_base import Search
from svmkit._interchange.exporting import refusal
from svmkit._search.preprocessing import resamples
from svmkit.onnx import _outputs
from svmkit.onnx._graph import LEAST_OPSET, Graph
from svmkit.onnx._wrappers import last_step, of_probabilities, second_output, wrapper_of

# skl2onnx's classes for these are private, and it ships no types.
type Scope = Any
type Operator = Any
type Variable = Any
type ModelComponentContainer = Any

_NUMBERS = (
    types.FloatTensorType,
    types.DoubleTensorType,
    types.Int32TensorType,
    types.Int64TensorType,
)
_OPTIONS = {
    "zipmap": [True, False, "columns"],
    **{name: [True, False] for name in ("raw_scores", "nocl", "output_class_labels")},
}
_ALIAS = "SvmkitExport"
_ONE_VS_REST = "SklearnOneVsRestClassifier"


@dataclass
class _Export:
    """The operator that our parser declares."""

    model: BaseEstimator
    layout: _outputs.Layout


def register() -> None:
    update_registered_converter(_Export, _ALIAS, lambda operator: None, _convert)
    for name in dir(svmkit):
        public = getattr(svmkit, name)
        if isinstance(public, type) and issubclass(public, Estimator):
            parser = _parse_search if issubclass(public, Search) else _parse_model
            update_registered_converter(
                public, f"Svmkit{name}", _set_shapes, _convert, parser=parser, options=_OPTIONS
            )
    update_registered_parser(Pipeline, _parse_pipeline)
    theirs = get_converter(_ONE_VS_REST)

    def convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
        is_ours = any(map(_ends_in_ours, operator.raw_operator.estimators_))
        (_convert_one_vs_rest if is_ours else theirs)(scope, operator, container)

    register_converter(_ONE_VS_REST, convert, overwrite=True, options=theirs.get_allowed_options())


def _ends_in_ours(estimator: BaseEstimator) -> bool:
    return isinstance(last_step(estimator), Estimator)


def _parse_pipeline(
    scope: Scope, model: Pipeline, inputs: list[Variable], custom_parsers: dict | None = None
) -> list[Variable]:
    """skl2onnx's own would turn `zipmap` on, and stumble on a sampler."""
    if not _ends_in_ours(model):
        return _parse_sklearn_pipeline(scope, model, inputs, custom_parsers)
    *before, (_, last) = model.steps
    inputs = _transformed(scope, before, inputs, custom_parsers)
    if is_classifier(last):
        given = scope.options or {}
        options = scope.get_options(model) | given.get(type(last), {}) | given.get(id(last), {})
        scope.add_options(id(last), options)
    return _parse_sklearn(scope, last, inputs, custom_parsers)


def _transformed(
    scope: Scope, steps: list[tuple[str, Any]], inputs: list[Variable], parsers: dict | None = None
) -> list[Variable]:
    for _, step in steps:
        if step not in (None, "passthrough") and not resamples(step):
            inputs = _parse_sklearn(scope, step, inputs, parsers)
    return inputs


def _parse_search(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: dict | None = None
) -> list[Variable]:
    check_is_fitted(model, "best_estimator_")
    scope.add_options(id(model.best_estimator_), scope.get_options(model))
    return _parse_sklearn(scope, model.best_estimator_, inputs, custom_parsers)


def _parse_model(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: dict | None = None
) -> list[Variable]:
    check_is_fitted(model)
    if len(getattr(model, "classes_", ())) == 1:
        raise refusal(model, "ONNX", "it has only one class")
    needs_width = getattr(model, "kernel", None) in ("poly", "rbf", "sigmoid", "precomputed")
    if needs_width and not hasattr(model, "n_features_in_"):
        raise refusal(model, "ONNX", "its number of features is unknown. Load it with n_features")
    options = scope.get_options(model)
    is_double = any(isinstance(given.type, types.DoubleTensorType) for given in inputs)
    tensors = {
        int: types.Int64TensorType,
        str: types.StringTensorType,
        float: types.DoubleTensorType if is_double else types.FloatTensorType,
    }
    zipmap = is_classifier(model) and options.get("zipmap", False)
    wrapper = wrapper_of(scope, model)
    is_member = wrapper is not None
    # All but one of the wrappers declare numbers for labels of text, which they do not read.
    hides_text = is_member and not isinstance(wrapper, MultiOutputClassifier) and _has_text(model)
    layout = _outputs.Layout(
        has_two=bool(zipmap or is_member or options.get("raw_scores")),
        has_indices=bool(options.get("nocl")) or hides_text,
        has_class_labels=bool(options.get("output_class_labels")) and not is_member,
    )
    if zipmap and layout.has_class_labels:
        raise refusal(model, "ONNX", "output_class_labels cannot be combined with zipmap")
    declared = _outputs.declared(model, layout)
    operator = scope.declare_local_operator(_ALIAS, _Export(model, layout))
    operator.inputs = _in_fitted_order(model, inputs)
    for name, kind, shape in declared:
        operator.outputs.append(scope.declare_local_variable(name, tensors[kind](shape)))
    if zipmap and not is_member:
        if len(declared[0].shape) > 1:
            raise refusal(model, "ONNX", "zipmap needs a model of one label")
        return _apply_zipmap(zipmap, scope, model, inputs[0].type, operator.outputs)
    return operator.outputs


def _in_fitted_order(model: BaseEstimator, inputs: list[Variable]) -> list[Variable]:
    """A DataFrame becomes one input for each column."""
    names = list(getattr(model, "feature_names_in_", ()))
    by_name = {given.raw_name: given for given in inputs}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else inputs


def _set_shapes(operator: Operator) -> None:
    """Those of a member, which its wrapper has left open."""
    declared = _outputs.declared(last_step(operator.raw_operator), _outputs.Layout(has_two=True))
    for output, own in zip(operator.outputs, declared, strict=True):
        output.type.shape = own.shape


def _has_text(model: BaseEstimator) -> bool:
    return is_classifier(model) and _outputs.labels(model).dtype == object


def _answers(
    g: Graph, estimator: BaseEstimator, inputs: list[Variable]
) -> tuple[Estimator, _outputs.Answers]:
    """Return our model at the end of any pipelines and searches, and its answers."""
    while estimator is not (model := last_step(estimator)):
        if isinstance(estimator, Pipeline):
            inputs = _transformed(g.scope, estimator.steps[:-1], inputs)
            estimator = estimator.steps[-1][1]
        else:
            is_frozen = isinstance(estimator, FrozenEstimator)
            estimator = estimator.estimator if is_frozen else estimator.best_estimator_
    if g.container.target_opset < LEAST_OPSET:
        raise refusal(model, "ONNX", f"it needs a target_opset of at least {LEAST_OPSET}")
    inputs = _in_fitted_order(model, inputs)
    _check_inputs(model, [given.type for given in inputs])
    X = g("Concat", *(g.doubles(given.full_name) for given in inputs), axis=1)
    return model, _outputs.answers(g, model, X)


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    export = operator.raw_operator
    if not isinstance(export, _Export):
        is_number = isinstance(operator.outputs[0].type, types.Int64TensorType)
        hides_text = is_number and _has_text(last_step(export))
        export = _Export(export, _outputs.Layout(has_two=True, has_indices=hides_text))
    given, layout = export.model, export.layout
    g = Graph(scope, container, given)
    model, answers = _answers(g, given, operator.inputs)
    raw_scores = any(own.get_options(given).get("raw_scores") for own in (scope, container))
    second = second_output(wrapper_of(scope, model), model, raw_scores)
    _publish(g, operator, _outputs.arranged(g, model, answers, layout, second))


def _convert_one_vs_rest(
    scope: Scope, operator: Operator, container: ModelComponentContainer
) -> None:
    """skl2onnx's own compares margins with 0.5, and takes its labels from the probabilities."""
    wrapper = operator.raw_operator
    g = Graph(scope, container, wrapper)
    margins = []
    probabilities = []
    for member in wrapper.estimators_:
        if _ends_in_ours(member):
            answers = _answers(g, member, operator.inputs)[1]
            margins.append(g("Reshape", answers.scores, [-1, 1]))
            probabilities.append(answers.probabilities and g.take(answers.probabilities, [1]))
        else:  # of a label that all samples had, or none
            zeros = g("Mul", g.take(g.doubles(operator.inputs[0].full_name), [0]), 0.0)
            margins.append(g("Add", zeros, float(np.ravel(member.y_)[0])))
            probabilities.append(margins[-1])
    second = joined = g("Concat", *margins, axis=1)
    # scikit-learn's threshold goes by the first member alone.
    threshold = 0.0 if is_classifier(wrapper.estimators_[0]) else 0.5
    label = g.integers(g("Greater", joined, threshold))
    options = container.get_options(wrapper)
    wanted = second_output(wrapper_of(scope, wrapper), wrapper, bool(options.get("raw_scores")))
    raw_scores = wanted in ("scores", "votes")
    if not raw_scores:
        second = g("Concat", *probabilities, axis=1)
    if not wrapper.multilabel_:
        if len(margins) == 1:
            second = g("Concat", g("Sub", 0.0 if raw_scores else 1.0, second), second, axis=1)
        else:
            label = g.argmax(joined)
            second = second if raw_scores else g("Div", second, g.sum(second))
        label = g.take(label, 0)
        is_text = isinstance(operator.outputs[0].type, types.StringTensorType)
        classes = _outputs.labels(wrapper)
        if is_text == (classes.dtype == object) and not options.get("nocl"):
            label = g.take(classes, label, axis=0)
    _publish(g, operator, [label, second if raw_scores else of_probabilities(g, second, wanted)])


def _publish(g: Graph, operator: Operator, values: list[str]) -> None:
    for output, value in zip(operator.outputs, values, strict=True):
        if isinstance(output.type, types.FloatTensorType):
            value = g("Cast", value, to=types.guess_proto_type(output.type))
        g("Identity", value, output=output.full_name)


def _check_inputs(model: BaseEstimator, tensors: list[Any]) -> None:
    if not all(isinstance(tensor, _NUMBERS) for tensor in tensors):
        raise refusal(model, "ONNX", f"its input must be numbers, not {tensors}")
    widths: list[Any] = [
        tensor.shape[1] if len(tensor.shape) == 2 else "unknown" for tensor in tensors
    ]
    expected = getattr(model, "n_features_in_", None)
    if expected and all(isinstance(width, int) for width in widths) and sum(widths) != expected:
        raise refusal(model, "ONNX", f"it takes {expected} columns, not {sum(widths)}")
