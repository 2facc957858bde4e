"""Our fitted estimators as scikit-learn's."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.base import BaseEstimator, is_classifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation as rules
from svmkit._compat import set_libsvm_state, sklearn_svm
from svmkit._data.collection import count, dense, take
from svmkit._estimators.access import fitted_model
from svmkit._estimators.base import Estimator
from svmkit._estimators.search_base import Search
from svmkit._interchange.exporting import refusal, standard_name
from svmkit._interchange.libsvm_model import LibsvmModel, model_sign
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._model.model import Classes, Indicator, LinearWeights, Model
from svmkit._model.schemes import Scheme
from svmkit._public import public
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis
from svmkit.kernels._supplied import Function

_TARGET = "scikit-learn"
# The class that predicts as each of ours does.
_TWINS = {
    **{name: name for name in ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "KernelRidge")},
    **dict.fromkeys(["LinearSVC", "LinearSVCCV", "OnlineSVC"], "LinearSVC"),
    **dict.fromkeys(["LinearSVR", "LinearSVRCV"], "LinearSVR"),
    "SVCCV": "SVC",
    "SVRCV": "SVR",
    "QuantileSVR": "SVR",
    "KernelRidgeCV": "KernelRidge",
}
_FEATURES = "n_features_in_", "feature_names_in_"


@public()
def to_sklearn(model: BaseEstimator, *, probability: bool = True) -> BaseEstimator:
    """Return a fitted model as scikit-learn's own, to be stored or served without svmkit.

    Parameters
    ----------
    model : estimator
        A fitted svmkit estimator, or a ``Pipeline``, search or other wrapper that holds some.
    probability : bool, default=True
        Keep the probabilities of models that have them. scikit-learn's ``predict`` goes by the
        margins even so, and near a boundary its labels can then differ from the model's.

    Returns
    -------
    estimator
        A copy that holds nothing of svmkit's. One of svmkit's searches becomes its final model, and
        a model for each class, label or target becomes a ``OneVsRestClassifier`` or a
        ``MultiOutputRegressor``.

    Raises
    ------
    ValueError
        If scikit-learn cannot express the model.

    Examples
    --------
    >>> from svmkit import SVC, to_sklearn
    >>> theirs = to_sklearn(SVC().fit([[0, 0], [1, 1]], ["no", "yes"]))
    >>> type(theirs).__module__.startswith("sklearn"), theirs.predict([[2, 2]]).tolist()
    (True, ['yes'])
    """
    rules.check_values("to_sklearn", locals(), {"probability": rules.BOOLEAN})
    check_is_fitted(model)
    # A copy takes what its memo has in place of each object that it names.
    seen: dict[int, Any] = {}
    memo = {id(ours): _converted(ours, probability) for ours in _our_objects(model, seen)}
    for key, value in seen.items():
        if isinstance(value, np.ma.MaskedArray):  # as in cv_results_. Its own copy is shallow.
            memo[key] = np.ma.MaskedArray(copy.deepcopy(value.data, memo), value.mask.copy())
    return copy.deepcopy(model, memo)


def _our_objects(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    if id(value) in seen or isinstance(value, type | ModuleType | FunctionType):
        return
    seen[id(value)] = value
    if isinstance(value, Estimator | Kernel):
        yield value
        return
    parts: Any = vars(value).values() if hasattr(value, "__dict__") else ()
    if isinstance(value, Mapping):
        parts = value.values()
    elif isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, np.ndarray):
        parts = np.asarray(value).flat if value.dtype == object else ()
    for part in parts:
        yield from _our_objects(part, seen)


def _converted(ours: Estimator | Kernel, probability: bool) -> BaseEstimator:
    if isinstance(ours, Kernel):
        raise ValueError(f"scikit-learn has no object to stand for the kernel {ours!r}.")
    # A subclass may predict in its own way.
    if type(ours).__module__ != "svmkit" or type(ours).__name__ not in _TWINS:
        raise refusal(ours, _TARGET, "it has no such estimator. Export to ONNX instead")
    if not ours.__sklearn_is_fitted__():  # what a wrapper has cloned its members from
        return _twin(ours, probability and getattr(ours, "probability", False) is True)
    if isinstance(ours, Search):
        if not hasattr(ours, "best_estimator_"):
            raise refusal(ours, _TARGET, "with refit=False it has no final model")
        return to_sklearn(ours.best_estimator_, probability=probability)
    function, classes = fitted_model(ours)
    if classes:
        classes = classes if probability else replace(classes, sigmoids=None)
        _check_classes(ours, function, classes)
    theirs = _fitted(ours, Model(function, classes))
    for own in (theirs, *getattr(theirs, "estimators_", ())):
        vars(own).update({name: getattr(ours, name) for name in _FEATURES if hasattr(ours, name)})
    return copy.deepcopy(theirs)


def _check_classes(
    ours: Estimator, function: KernelExpansion | LinearWeights, classes: Classes
) -> None:
    scheme = classes.scheme
    order = scheme.tie_order
    reason = ""
    if not scheme.present.all() or scheme.n_classes < 2:
        reason = "one of its classes had no weight. Fit it without that class's samples"
    elif isinstance(function, LinearWeights) and classes.has_probabilities:
        reason = "its LinearSVC has no probabilities. Pass probability=False to leave them out"
    elif scheme.n_classes > 2 and scheme.name in ("dag", "ovo_margin"):
        reason = f"it has multi_class={scheme.name!r}, and scikit-learn's pairs only vote"
    elif scheme.n_classes > 2 and order is not None and (np.diff(order) < 0).any():
        reason = "its tied votes go by a LIBSVM file's order of classes, which does not ascend"
    if reason:
        raise refusal(ours, _TARGET, reason)


def _twin(ours: Estimator, has_probabilities: bool) -> BaseEstimator:
    """Return scikit-learn's estimator, with those of our parameters that it has."""
    name = _TWINS[type(ours).__name__]
    twin = (kernel_ridge.KernelRidge if name == "KernelRidge" else sklearn_svm(name))()
    given = ours.get_params(deep=False)
    params = {key: given[key] for key in twin.get_params().keys() & given.keys() - {"probability"}}
    if has_probabilities and hasattr(twin, "probability"):
        params["probability"] = True
    if isinstance(kernel := params.get("kernel"), Kernel):
        params |= _kernel_parameters(ours, kernel)
    return twin.set_params(**copy.deepcopy(params))


def _kernel_parameters(ours: Estimator, kernel: Kernel) -> dict[str, Any]:
    params = {"kernel": standard_name(ours, kernel, _TARGET)}
    return params | {key: value for key, value in vars(kernel).items() if key != "columns"}


def _fitted(ours: Estimator, model: Model) -> BaseEstimator:
    function, classes = model
    if _TWINS[type(ours).__name__] == "KernelRidge":
        assert isinstance(function, KernelExpansion)
        return _ridge(ours, function)
    n_models = len(function.intercept)
    is_linear = isinstance(function, LinearWeights)
    if model.n_outputs == 1 and (is_linear or not classes or classes.scheme.is_pairwise):
        return (_linear if is_linear else _libsvm)(ours, model)
    members = [_fitted(ours, _binary(model, index)) for index in range(n_models)]
    template = _twin(ours, bool(classes and classes.has_probabilities))
    wrapper = (OneVsRestClassifier if classes else MultiOutputRegressor)(template)
    wrapper.estimators_ = members
    if classes:
        y: Any = classes.labels
        if isinstance(classes, Indicator):
            y = sparse.eye(n_models, format="csr") if classes.is_sparse else np.eye(n_models)
        wrapper.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(y)
        wrapper.classes_ = wrapper.label_binarizer_.classes_
    return wrapper


def _binary(model: Model, index: int) -> Model:
    """Return one of the models of several classes, labels or targets."""
    function, classes = model
    own = slice(index, index + 1)
    if classes:
        sigmoids = None if classes.sigmoids is None else classes.sigmoids[:, own]
        classes = Classes(
            np.arange(2), Scheme("ovo", np.ones(2, bool)), np.ones(2), False, sigmoids
        )
    if isinstance(function, LinearWeights):
        return Model(LinearWeights(function.coef[[index]], function.intercept[own]), classes)
    assert function.support is not None
    coef = function.coef[index]
    sides = [np.flatnonzero(coef < 0), np.flatnonzero(coef > 0)] if classes else [coef.nonzero()[0]]
    used = np.concatenate(sides)
    counts = np.array(list(map(len, sides)))
    support = Support(function.support.indices[used], counts, function.support.training_shape)
    basis = Basis(function.kernel, take(function.vectors, used))
    weights = None if function.weights is None else function.weights[[index]]
    expansion = KernelExpansion(
        basis, coef[None, used], function.intercept[own], None, support, weights
    )
    return Model(expansion, classes)


def _linear(ours: Estimator, model: Model) -> BaseEstimator:
    function, classes = model
    theirs = _twin(ours, False)
    coef = dense(function.coef)
    theirs.coef_ = coef if is_classifier(ours) else coef[0]
    theirs.intercept_ = function.intercept
    theirs.n_iter_ = getattr(ours, "n_iter_", 0)
    if classes:
        theirs.classes_ = classes.labels
    return theirs


def _libsvm(ours: Estimator, model: Model) -> BaseEstimator:
    function, classes = model
    assert isinstance(function, KernelExpansion)
    assert function.support is not None
    kernel = function.kernel
    theirs = _twin(ours, bool(classes and classes.has_probabilities))
    if not isinstance(kernel, Function):
        # "scale" stays, so that a refit resolves it anew.
        is_named = isinstance(ours.kernel, str) and isinstance(ours.gamma, str)
        theirs.set_params(
            **_kernel_parameters(ours, kernel) | ({"gamma": ours.gamma} if is_named else {})
        )
    libsvm = LibsvmModel.of(function, classes, has_vectors=kernel._name != "precomputed")
    shape = function.support.training_shape
    if not hasattr(ours, "n_features_in_") and kernel._is_of_vectors:
        raise refusal(ours, _TARGET, "its number of features is unknown. Load it with n_features")
    if kernel._is_linear and libsvm.sum_loses_digits():
        weights = function.linear_weights(None) if function.weights is None else function.weights
        libsvm = libsvm.as_weights(weights)
    samples = None
    if isinstance(kernel, Function):  # which scikit-learn calls on all of its training samples
        if any(_our_objects(kernel.function, {})):
            raise refusal(ours, _TARGET, "its kernel function holds an object of svmkit's")
        samples = libsvm.vectors
        shape = count(samples), *shape[1:]
        libsvm = replace(libsvm, vectors=None, support=np.arange(shape[0]))
    if classes:
        theirs.classes_ = classes.labels
        theirs.class_weight_ = np.asarray(classes.class_weight, float)
    theirs.shape_fit_ = shape
    theirs.fit_status_ = ours.fit_status_
    theirs.n_iter_ = ours.n_iter_
    gamma = getattr(kernel, "gamma", 0.0)
    set_libsvm_state(theirs, libsvm, model_sign(libsvm.n_support), gamma, samples)
    if hasattr(ours, "offset_"):
        theirs.offset_ = -theirs.intercept_
    return theirs


def _ridge(ours: Estimator, function: KernelExpansion) -> BaseEstimator:
    if function.intercept.any():
        raise refusal(
            ours, _TARGET, "its KernelRidge has no intercept. Fit with fit_intercept=False"
        )
    kernel = function.kernel
    theirs = _twin(ours, False).set_params(alpha=ours.alpha_, gamma=getattr(ours, "gamma_", None))
    theirs.X_fit_ = function.vectors
    theirs.dual_coef_ = ours.dual_coef_
    if kernel._name == "precomputed":  # of whose X_fit_ scikit-learn reads only the length
        theirs.X_fit_ = np.zeros((ours.n_features_in_, 1))
        theirs.dual_coef_ = np.zeros((ours.n_features_in_, *ours.dual_coef_.shape[1:]))
        theirs.dual_coef_[function.vectors] = ours.dual_coef_
    elif callable(theirs.kernel):
        raise refusal(ours, _TARGET, "its kernel is a function")
    return theirs
