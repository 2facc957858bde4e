"""LIBSVM's model files as fitted estimators."""

from __future__ import annotations

import os
import warnings
from typing import Any, Literal

import numpy as np
from scipy import sparse

from svmkit import _validation as rules
from svmkit._gram.layout import densified_if_cheap
from svmkit._gram.vector import VectorKernel
from svmkit._interchange.libsvm_format import ESTIMATORS, KERNELS, NOISE_MODELS
from svmkit._interchange.libsvm_text import INTEGER_LIMIT, ModelText, Vector
from svmkit._interchange.machines import Machines, fit_to_machines
from svmkit._typing import Floats, Indices, Matrix

_RULES = {
    "n_features": rules.integer(1) | rules.NONE,
    "zero_based": rules.BOOLEAN | rules.one_of("auto"),
    "probability": rules.BOOLEAN,
}


def load_libsvm_model(
    path: str | os.PathLike[str],
    *,
    n_features: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
    probability: bool = True,
) -> Any:
    """Read a model that LIBSVM's ``svm-train`` or ``save_libsvm_model`` wrote.

    Parameters
    ----------
    path : str or path-like
        The model file.
    n_features : int, default=None
        The number of columns in your data; for a precomputed kernel, of training rows. A file
        does not state it, so the default is the least that holds the support vectors.
    zero_based : bool or "auto", default="auto"
        Whether the first column has index 0, not 1. "auto" says so if the file uses index 0.
    probability : bool, default=True
        Keep a classifier's probabilities, if it has them. ``predict`` then returns the most
        probable class, as ``svm-predict -b 1`` does. With ``False`` it counts votes.

    Returns
    -------
    estimator
        A fitted ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR`` or ``OneClassSVM``. Parameters that the
        file lacks, such as ``C``, have their defaults.

    Raises
    ------
    ValueError
        If the file is cut short or inconsistent. The message names the line.

    See Also
    --------
    sklearn.datasets.load_svmlight_file : Reads LIBSVM's data files.
    """
    rules.check_values("load_libsvm_model", locals(), _RULES)
    # A byte that is not text then fails as part of a word, with its line.
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = ModelText(os.fspath(path), file)
        svm_type, parameters = text.word("svm_type", ESTIMATORS), _kernel_parameters(text)
        has_classes = svm_type not in NOISE_MODELS
        k, total = _class_count(text, has_classes), text.integers("total_sv", 1, 0).item()
        intercept = -text.numbers("rho", k * (k - 1) // 2)
        labels, n_support = _classes(text, k, total) if has_classes else (None, np.array([total]))
        sigmoids = _sigmoids(text, len(intercept)) if has_classes else np.empty((2, 0))
        noise = {} if has_classes else _noise_model(text, svm_type)
        found = text.vectors(total, k - 1)

    model = ESTIMATORS[svm_type](**parameters)
    kernel: Any = model.kernel
    if kernel == "precomputed":
        vectors, support = None, _training_rows(found)
        shape = (_width(found, support, n_features),) * 2
    else:
        vectors, support = _matrix(found, n_features, zero_based), np.arange(total)
        kernel = VectorKernel(kernel, parameters.get("gamma", 1.0), model.degree, model.coef0)
        shape = vectors.shape
    coef = np.reshape([vector.coef for vector in found], (total, k - 1)).T
    sigmoids = sigmoids if probability else sigmoids[:, :0]
    machines = Machines(kernel, vectors, support, n_support, coef, intercept, sigmoids)
    if labels is None:
        fit_to_machines(model, machines, shape)
        model.__dict__.update(noise)
    else:
        ascending = labels.argsort()
        fit_to_machines(model, machines.with_classes(ascending), shape, labels[ascending])
        model._label_order = ascending.argsort()
    return model


def _kernel_parameters(text: ModelText) -> dict[str, Any]:
    name, keys = KERNELS[text.word("kernel_type", KERNELS)]
    parameters: dict[str, Any] = {
        key: (text.integers(key, 1, 0) if key == "degree" else text.numbers(key, 1)).item()
        for key in keys
    }
    if parameters.get("gamma", 0) < 0:
        raise text.header["gamma"].error("gamma must not be negative")
    return {"kernel": name, **parameters}


def _class_count(text: ModelText, has_classes: bool) -> int:
    k = text.integers("nr_class", 1, 2).item()
    if k != 2 and not has_classes:
        raise text.header["nr_class"].error("nr_class must be 2 for this svm_type")
    return k


def _classes(text: ModelText, k: int, total: int) -> tuple[Indices, Indices]:
    """Return the labels, and the number of support vectors of each."""
    labels, n_support = text.integers("label", k, -INTEGER_LIMIT), text.integers("nr_sv", k, 0)
    if len(np.unique(labels)) < k:
        raise text.header["label"].error("a label occurs twice")
    if n_support.sum() != total:
        raise text.header["nr_sv"].error(
            f"nr_sv adds up to {n_support.sum()}, but total_sv is {total}"
        )
    return labels, n_support


def _sigmoids(text: ModelText, n_machines: int) -> Floats:
    keys = "probA", "probB"
    if not any(key in text.header for key in keys):
        return np.empty((2, 0))
    return np.array([text.numbers(key, n_machines) for key in keys])


def _noise_model(text: ModelText, svm_type: str) -> dict[str, Floats]:
    for key in ("label", "nr_sv"):
        if key in text.header:
            raise text.header[key].error(f"{key} is for classifiers, but svm_type is {svm_type}")
    key, size, attribute = NOISE_MODELS[svm_type]
    return {attribute: text.numbers(key, size)} if key in text.header else {}


def _training_rows(found: list[Vector]) -> Indices:
    """With a precomputed kernel, a support vector is 0:row, counted from 1."""
    for vector in found:
        if vector.indices.tolist() != [0]:
            raise vector.line.error("with a precomputed kernel, the only pair must be 0:row")
    return np.array([v.line.integers(v.values, "a row", 1)[0] - 1 for v in found], np.intp)


def _matrix(found: list[Vector], n_features: int | None, zero_based: bool | str) -> Matrix:
    with_zero = next((vector for vector in found if 0 in vector.indices[:1]), None)
    if with_zero and not zero_based:
        raise with_zero.line.error("there is an index 0, but zero_based is False")
    first = int(not (with_zero if zero_based == "auto" else zero_based))
    lasts = np.array([v.indices[-1] - first if len(v.indices) else -1 for v in found], np.intp)
    width = _width(found, lasts, n_features)
    if zero_based == "auto" and first and 0 < lasts.max(initial=-1) + 1 < width:
        warnings.warn(
            f"The model's indices, none below 1 or above {lasts.max() + 1}, fit {width} columns "
            f"whether they count from 0 or from 1. They were read as counting from 1, as is usual "
            f"in LIBSVM. Pass zero_based=False to confirm that, or True.",
            stacklevel=3,
        )
    values = np.concatenate([np.empty(0), *(vector.values for vector in found)])
    columns = np.concatenate([np.empty(0, np.intp), *(vector.indices for vector in found)]) - first
    starts = np.cumsum([0, *(len(vector.values) for vector in found)])
    matrix = sparse.csr_array((values, columns, starts), shape=(len(found), width))
    matrix.eliminate_zeros()
    return densified_if_cheap(matrix)


def _width(found: list[Vector], lasts: Indices, n_features: int | None) -> int:
    """Return the number of columns, given the last that each vector uses."""
    needed = int(lasts.max(initial=-1)) + 1
    if n_features is None:
        if not needed:
            raise ValueError("No support vector of this model has a feature, so pass n_features.")
        return needed
    if n_features < needed:
        raise found[lasts.argmax()].line.error(
            f"this support vector needs {needed} columns, but n_features is {n_features}. Give "
            f"the data that many, as load_svmlight_file(..., n_features={needed}) does"
        )
    return int(n_features)
