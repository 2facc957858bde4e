"""The parsers and converters that skl2onnx calls."""

from dataclasses import dataclass
from typing import Any, NoReturn

from skl2onnx import update_registered_converter
from skl2onnx._parse import _parse_sklearn
from skl2onnx.common import data_types as types
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import svmkit
from svmkit._interchange.exporting import refusal
from svmkit.onnx import _outputs
from svmkit.onnx._graph import LEAST_OPSET, Graph

# skl2onnx's classes for these are private, and it ships no types.
type Scope = Any
type Operator = Any
type Variable = Any
type ModelComponentContainer = Any

_MODELS = (
    "SVC",
    "NuSVC",
    "SVR",
    "NuSVR",
    "QuantileSVR",
    "OneClassSVM",
    "LinearSVC",
    "LinearSVR",
    "OnlineSVC",
)
_SEARCHES = ("SVCCV", "SVRCV", "LinearSVCCV", "LinearSVRCV")
_NUMBERS = (
    types.FloatTensorType,
    types.DoubleTensorType,
    types.Int32TensorType,
    types.Int64TensorType,
)
_ALIAS = "SvmkitExport"


@dataclass
class _Export:
    """The operator that our parser declares.

    Converters of ensembles skip the parser and expect other outputs. They meet the estimator's own
    converter instead, which refuses.
    """

    model: BaseEstimator


def register() -> None:
    update_registered_converter(_Export, _ALIAS, lambda operator: None, _convert)
    parsers = dict.fromkeys(_MODELS, _parse_model) | dict.fromkeys(_SEARCHES, _parse_search)
    for name in dir(svmkit):
        public = getattr(svmkit, name)
        if isinstance(public, type) and issubclass(public, BaseEstimator):
            update_registered_converter(
                public,
                f"Svmkit{name}",
                _refuse_nested,
                lambda scope, operator, container: _refuse_nested(operator),
                parser=parsers.get(name, _parse_unknown),
                options={"zipmap": [True, False]},  # a Pipeline sets it for any classifier
            )


def _parse_model(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: dict | None = None
) -> list[Variable]:
    check_is_fitted(model)
    if len(getattr(model, "classes_", ())) == 1:
        raise refusal(model, "ONNX", "it has only one class")
    if (
        not hasattr(model, "n_features_in_")
        and not hasattr(model, "coef_")
        and not callable(model.kernel)
    ):
        raise refusal(model, "ONNX", "its number of features is unknown. Load it with n_features")
    scope.get_options(model)  # which refuses those that we do not have
    operator = scope.declare_local_operator(_ALIAS, _Export(model))
    operator.inputs = _in_fitted_order(model, inputs)
    is_double = any(isinstance(given.type, types.DoubleTensorType) for given in inputs)
    tensors = {
        int: types.Int64TensorType,
        str: types.StringTensorType,
        float: types.DoubleTensorType if is_double else types.FloatTensorType,
    }
    for name, kind, shape in _outputs.declared(model):
        operator.outputs.append(scope.declare_local_variable(name, tensors[kind](shape)))
    return operator.outputs


def _parse_search(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: dict | None = None
) -> list[Variable]:
    scope.get_options(model)
    check_is_fitted(model)
    return _parse_sklearn(scope, model.best_estimator_, inputs, custom_parsers)


def _parse_unknown(
    scope: Scope, model: BaseEstimator, inputs: list[Variable], custom_parsers: dict | None = None
) -> NoReturn:
    raise refusal(model, "ONNX", f"there are converters only for {', '.join(_MODELS + _SEARCHES)}")


def _refuse_nested(operator: Operator) -> NoReturn:
    reason = "it is inside an estimator other than a Pipeline or a search"
    raise refusal(operator.raw_operator, "ONNX", reason)


def _in_fitted_order(model: BaseEstimator, inputs: list[Variable]) -> list[Variable]:
    """A DataFrame becomes one input for each column."""
    names = list(getattr(model, "feature_names_in_", ()))
    by_name = {given.raw_name: given for given in inputs}
    return [by_name[name] for name in names] if by_name.keys() == set(names) else inputs


def _convert(scope: Scope, operator: Operator, container: ModelComponentContainer) -> None:
    model = operator.raw_operator.model
    g = Graph(scope, container)
    if container.target_opset < LEAST_OPSET:
        raise refusal(model, "ONNX", f"it needs a target_opset of at least {LEAST_OPSET}")
    _check_inputs(model, [given.type for given in operator.inputs])
    X = g("Concat", *(g.doubles(given.full_name) for given in operator.inputs), axis=1)
    for output, value in zip(operator.outputs, _outputs.computed(g, model, X), strict=True):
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
