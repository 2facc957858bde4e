"""Fitted sklearn.svm estimators as ours."""

import copy
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation as rules
from svmkit._compat import fitted_gamma, fitted_sigmoids, sklearn_svm
from svmkit._data.collection import as_collection, count, dense, take
from svmkit._estimators.access import with_model
from svmkit._estimators.linear import LinearSVC, LinearSVR
from svmkit._estimators.one_class import OneClassSVM
from svmkit._estimators.svc import SVC, NuSVC
from svmkit._estimators.svr import SVR, NuSVR
from svmkit._interchange.libsvm_model import LibsvmModel, model_sign
from svmkit._model.model import Classes, LinearWeights, Model
from svmkit._model.schemes import Scheme
from svmkit._public import public
from svmkit._typing import Collection
from svmkit.kernels._naming import as_kernel
from svmkit.kernels._supplied import Function

_TWINS = {
    sklearn_svm(ours.__name__): ours
    for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR)
}
_COPIED = ("feature_names_in_", "n_features_in_", "n_iter_", "fit_status_")


@public()
def from_sklearn(
    model: BaseEstimator, X: Collection = None, *, probability: bool = True
) -> BaseEstimator:
    """Return a fitted ``sklearn.svm`` estimator as svmkit's, without fitting again.

    Parameters
    ----------
    model : estimator
        A fitted ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR``, ``OneClassSVM``, ``LinearSVC`` or
        ``LinearSVR``, or a ``Pipeline`` that ends in one.
    X : sequence, default=None
        What the SVM was fitted on. Only a callable kernel needs it, because scikit-learn does not
        publish its support vectors.
    probability : bool, default=True
        Keep the model's probabilities, if it has them. ``predict`` then returns the class with
        the largest probability times class weight, where scikit-learn's counts votes. With
        ``False`` the labels are scikit-learn's.

    Returns
    -------
    estimator
        The svmkit estimator of the same name, or a ``Pipeline`` that ends in it. It shares no
        array with ``model``.

    Examples
    --------
    >>> import sklearn.svm
    >>> from svmkit import from_sklearn
    >>> theirs = sklearn.svm.SVC().fit([[0, 0], [1, 1]], ["no", "yes"])
    >>> from_sklearn(theirs).predict([[2, 2]]).tolist()
    ['yes']
    """
    rules.check_values("from_sklearn", locals(), {"probability": rules.BOOLEAN})
    if type(model) is Pipeline:
        *before, (name, last) = model.steps
        steps = [*copy.deepcopy(before), (name, from_sklearn(last, X, probability=probability))]
        return copy.copy(model).set_params(steps=steps)
    # A subclass may predict in its own way.
    if type(model) not in _TWINS:
        raise TypeError(
            f"from_sklearn takes sklearn.svm's {', '.join(twin.__name__ for twin in _TWINS)}, or "
            f"a Pipeline that ends in one, not {type(model).__module__}.{type(model).__name__}."
        )
    check_is_fitted(model)
    ours = _TWINS[type(model)](**copy.deepcopy(model.get_params(deep=False)))
    is_linear = isinstance(ours, LinearSVC | LinearSVR)
    value = _linear_model(model) if is_linear else _kernel_model(model, X, probability)
    if value.classes and not is_linear:
        ours.set_params(probability=value.classes.has_probabilities)
    copied = {}
    for name in _COPIED:
        is_ours = name != "n_features_in_" or not callable(getattr(model, "kernel", None))
        if hasattr(model, name) and is_ours:
            copied[name] = copy.deepcopy(getattr(model, name))
    with_model(ours, value).__dict__.update(copied)
    return ours


def _linear_model(model: BaseEstimator) -> Model:
    coef = model.coef_.copy() if is_classifier(model) else np.atleast_2d(dense(model.coef_)).copy()
    weights = LinearWeights(coef, np.zeros(coef.shape[0]) + model.intercept_)
    if not is_classifier(model):
        return Model(weights)
    labels = model.classes_.copy()
    # scikit-learn's LinearSVC keeps no factors, and those of "balanced" depend on its data.
    factors = np.full(len(labels), np.nan)
    if not isinstance(model.class_weight, str):
        factors = compute_class_weight(model.class_weight, classes=labels, y=labels)
    return Model(weights, Classes(labels, Scheme("ovr", np.ones(len(labels), bool)), factors))


def _kernel_model(model: BaseEstimator, X: Collection, probability: bool) -> Model:
    classes = None
    sigmoids = np.empty((2, 0))
    if is_classifier(model):
        classes = model.classes_
        if len(model.n_support_) != len(classes):
            raise ValueError(
                f"This {type(model).__name__} has {len(classes)} classes but binary models for "
                f"{len(model.n_support_)}, because a class had no sample weight. scikit-learn does "
                f"not record which, so fit it again without that class's rows."
            )
        if probability and hasattr(model, "predict_proba"):
            sigmoids = np.array(fitted_sigmoids(model), float)
    gamma = fitted_gamma(model)
    kernel = as_kernel(model.kernel, gamma, int(model.degree), float(model.coef0))
    vectors = None
    if callable(model.kernel):
        if X is None or count(X := as_collection(X)) != model.shape_fit_[0]:
            raise ValueError(
                f"A model with a callable kernel needs the {model.shape_fit_[0]} samples that it "
                f"was fitted on, in their order: from_sklearn(model, X)."
            )
        vectors = copy.deepcopy(take(X, model.support_.astype(np.intp)))
        kernel = Function(copy.deepcopy(model.kernel))  # even one of ours, which is not resolved
    elif model.kernel != "precomputed":
        vectors = rules.canonical(model.support_vectors_.copy())
    sign = model_sign(model.n_support_)
    coef = sign * dense(model.dual_coef_)
    libsvm = LibsvmModel(
        kernel, vectors, model.support_, model.n_support_, coef, sign * model.intercept_, sigmoids
    )
    value = libsvm.as_model(tuple(model.shape_fit_), classes)
    if value.classes is None:
        return value
    factors = model.class_weight_.copy()
    weighted = replace(
        value.classes,
        class_weight=factors,
        break_ties=bool(model.break_ties),
        # scikit-learn's NuSVC ignores its class weights.
        decision_weights=factors.copy() if isinstance(model, sklearn_svm("SVC")) else None,
    )
    return value._replace(classes=weighted)
