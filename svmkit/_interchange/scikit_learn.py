"""Fitted sklearn.svm estimators as ours."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils import compute_class_weight
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation as rules
from svmkit._compat import fitted_gamma, fitted_sigmoids
from svmkit._data.collection import as_collection, count, take
from svmkit._estimators.classifiers import SVC, NuSVC
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._estimators.lifecycle import FORMAT_VERSION
from svmkit._estimators.linear import LinearSVC, LinearSVR
from svmkit._estimators.single_machine import SVR, NuSVR, OneClassSVM
from svmkit._gram.vector import VectorKernel
from svmkit._interchange.machines import fit_to_machines, read_machines
from svmkit._typing import Floats

_TWINS = {
    getattr(svm, ours.__name__): ours
    for ours in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR)
}
_COPIED = ("feature_names_in_", "class_weight_", "n_iter_", "fit_status_")


def from_sklearn(model: Any, X: Any = None, *, probability: bool = True) -> Any:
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
    if isinstance(ours, KernelEstimator):
        _copy_machines(model, ours, X, probability)
    else:
        _copy_attributes(model, ours, ("coef_", "intercept_", "classes_", "n_features_in_"))
        if isinstance(ours, LinearSVC):
            ours._present = np.ones(len(ours.classes_), bool)
            ours.class_weight_ = _class_factors(ours.class_weight, ours.classes_)
        ours._format_version = FORMAT_VERSION
    _copy_attributes(model, ours, _COPIED)
    if isinstance(ours, SVC):  # scikit-learn's NuSVC ignores its class weights
        ours._decision_weights = ours.class_weight_.copy()
    return ours


def _copy_attributes(model: Any, ours: Any, names: tuple[str, ...]) -> None:
    for name in names:
        if hasattr(model, name):
            setattr(ours, name, copy.deepcopy(getattr(model, name)))


def _class_factors(class_weight: Any, classes: np.ndarray) -> Floats:
    """scikit-learn's LinearSVC keeps no factors, and those of "balanced" depend on its data."""
    if isinstance(class_weight, str):
        return np.full(len(classes), np.nan)
    return compute_class_weight(class_weight, classes=classes, y=classes)


def _copy_machines(model: Any, ours: KernelEstimator, X: Any, probability: bool) -> None:
    classes = None
    sigmoids: Any = [], []
    if is_classifier(model):
        classes = model.classes_
        if len(model.n_support_) != len(classes):
            raise ValueError(
                f"This {type(model).__name__} has {len(classes)} classes but machines for "
                f"{len(model.n_support_)}, because a class had no sample weight. scikit-learn does "
                f"not record which, so fit it again without that class's rows."
            )
        if probability and hasattr(model, "predict_proba"):
            sigmoids = fitted_sigmoids(model)
    kernel = ours.kernel
    vectors = None
    if callable(kernel):
        if X is None or count(X := as_collection(X)) != model.shape_fit_[0]:
            raise ValueError(
                f"A model with a callable kernel needs the {model.shape_fit_[0]} samples that it "
                f"was fitted on, in their order: from_sklearn(model, X)."
            )
        vectors = copy.deepcopy(take(X, model.support_.astype(np.intp)))
    elif kernel != "precomputed":
        kernel = VectorKernel(kernel, fitted_gamma(model), int(model.degree), float(model.coef0))
        vectors = rules.canonical(model.support_vectors_.copy())
    machines = read_machines(model, kernel, vectors, sigmoids)
    fit_to_machines(ours, machines, tuple(model.shape_fit_), classes)
