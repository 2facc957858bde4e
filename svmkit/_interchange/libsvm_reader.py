"""LIBSVM's model files as fitted estimators."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any, Literal

import numpy as np
from scipy import sparse
from sklearn.base import is_regressor

from svmkit import _validation as rules
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.access import with_model
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._interchange.libsvm_format import ESTIMATORS, KERNELS, NOISE_MODELS
from svmkit._interchange.libsvm_model import LibsvmModel
from svmkit._interchange.libsvm_text import INTEGER_LIMIT, ModelText, SupportVectors
from svmkit._model import packed
from svmkit._public import public
from svmkit._typing import Floats, Indices, Mask, Matrix
from svmkit.kernels._naming import as_kernel

_RULES = {
    "n_features": rules.integer(1) | rules.NONE,
    "zero_based": rules.BOOLEAN | rules.one_of("auto"),
    "probability": rules.BOOLEAN,
}
# Stands for an infinite margin. It outweighs any real one, and sums of it still fit in float32.
_CONSTANT_MARGIN = 1e30
# The log-odds of 1e-7, to which LIBSVM limits the probabilities of a pair of classes.
_LARGEST_LOGIT = 16.118095550958316


@public()
def load_libsvm_model(
    path: str | os.PathLike[str] | IO[str] | IO[bytes],
    *,
    n_features: int | None = None,
    zero_based: bool | Literal["auto"] = "auto",
    probability: bool = True,
) -> SupportVectorEstimator:
    """Read a model that LIBSVM's ``svm-train`` or ``save_libsvm_model`` wrote.

    Parameters
    ----------
    path : str, path-like or file object
        The model file. An open file, text or binary, is read from where it stands and left open.
    n_features : int, default=None
        The number of columns in your data; for a precomputed kernel, of training samples. A file
        does not state it, so the default is the least that holds the support vectors. A model
        that has none takes data of any width.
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

    Warns
    -----
    UserWarning
        If the file has an infinite or NaN ``rho`` or coefficient. Labels are still LIBSVM's.

    See Also
    --------
    sklearn.datasets.load_svmlight_file : Reads LIBSVM's data files.
    """
    rules.check_values("load_libsvm_model", locals(), _RULES)
    with _opened(path) as (name, lines):
        text = ModelText(name, lines)
        svm_type = text.word("svm_type", ESTIMATORS)
        parameters = _kernel_parameters(text)
        has_classes = svm_type not in NOISE_MODELS
        k = _class_count(text, has_classes)
        total = text.integers("total_sv", 1, 0).item()
        intercept = -text.numbers("rho", k * (k - 1) // 2, finite=False)
        labels, n_support = _classes(text, k, total) if has_classes else (None, np.array([total]))
        sigmoids = _sigmoids(text, len(intercept)) if has_classes else np.empty((2, 0))
        noise = {} if has_classes else _noise_model(text, svm_type)
        found = text.vectors(total, k - 1)

    estimator = ESTIMATORS[svm_type](**parameters)
    kernel = as_kernel(**parameters)
    if parameters["kernel"] == "precomputed":
        vectors = None
        support = _training_rows(found)
        shape = (_width(found, support, n_features),) * 2
    else:
        vectors = _matrix(found, n_features, zero_based)
        support = np.arange(total)
        shape = vectors.shape
    sigmoids = sigmoids if probability else sigmoids[:, :0]
    libsvm = LibsvmModel(kernel, vectors, support, n_support, found.coef, intercept, sigmoids)
    libsvm = _with_finite_numbers(libsvm, found, is_regressor(estimator))
    if shape[1]:
        estimator.n_features_in_ = shape[1]
    if labels is None:
        estimator.__dict__.update(noise)
        return with_model(estimator, libsvm.as_model(shape))
    ascending = labels.argsort()
    model = libsvm.with_classes(ascending).as_model(shape, labels[ascending])
    assert model.classes is not None
    scheme = replace(model.classes.scheme, tie_order=ascending.argsort())
    estimator.set_params(probability=model.classes.has_probabilities)
    return with_model(estimator, model._replace(classes=replace(model.classes, scheme=scheme)))


@contextmanager
def _opened(
    source: str | os.PathLike[str] | IO[str] | IO[bytes],
) -> Iterator[tuple[str, Iterable[str]]]:
    """Give a name for messages, and the lines of text."""
    # A byte that is not text is replaced. It then fails as part of a word, with its line.
    if isinstance(source, str | bytes | os.PathLike):
        with open(source, encoding="utf-8-sig", errors="replace") as file:
            yield os.fsdecode(source), file
    elif hasattr(source, "read"):
        name = getattr(source, "name", None)
        yield name if name and isinstance(name, str) else "The model file", _lines(source)
    else:
        raise TypeError(f"path must be a path or an open file, not a {type(source).__name__}.")


def _lines(file: IO[str] | IO[bytes]) -> Iterator[str]:
    for line in file:
        text = line if isinstance(line, str) else line.decode(errors="replace")
        yield from io.StringIO(text.removeprefix("\ufeff"), newline=None)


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
    k = text.integers("nr_class", 1, 1).item()
    if k != 2 and not has_classes:
        raise text.header["nr_class"].error("nr_class must be 2 for this svm_type")
    return k


def _classes(text: ModelText, k: int, total: int) -> tuple[Indices, Indices]:
    """Return the labels, and the number of support vectors of each."""
    labels = text.integers("label", k, -INTEGER_LIMIT)
    n_support = text.integers("nr_sv", k, 0)
    if len(np.unique(labels)) < k:
        raise text.header["label"].error("a label occurs twice")
    if n_support.sum() != total:
        raise text.header["nr_sv"].error(
            f"nr_sv adds up to {n_support.sum()}, but total_sv is {total}"
        )
    return labels, n_support


def _sigmoids(text: ModelText, n_pairs: int) -> Floats:
    keys = "probA", "probB"
    if not any(key in text.header for key in keys):
        return np.empty((2, 0))
    return np.array([text.numbers(key, n_pairs, finite=False) for key in keys])


def _noise_model(text: ModelText, svm_type: str) -> dict[str, Floats]:
    for key in ("label", "nr_sv"):
        if key in text.header:
            raise text.header[key].error(f"{key} is for classifiers, but svm_type is {svm_type}")
    key, size, attribute = NOISE_MODELS[svm_type]
    return {attribute: text.numbers(key, size, finite=False)} if key in text.header else {}


def _with_finite_numbers(
    libsvm: LibsvmModel, found: SupportVectors, regresses: bool
) -> LibsvmModel:
    """Make each binary model with an infinite or NaN number the constant that it is in LIBSVM.

    LIBSVM writes those for nu = 1, a class weight of zero, identical classes or missing values.
    """
    owners = _binary_models(libsvm)
    coef = libsvm.coef
    margins = libsvm.intercept.copy()
    margins[owners[~np.isfinite(coef)]] = np.nan
    is_constant = ~np.isfinite(margins)
    if is_constant.any():
        coef = np.where(is_constant[owners], 0.0, coef)
        effect = "Its predictions are not numbers, so predict raises an error"
        if not regresses:
            effect = (
                f"Those give a constant label, as in LIBSVM, at a margin of ±{_CONSTANT_MARGIN}"
            )
        warnings.warn(
            f"{found.source} has an infinite or NaN rho or coefficient in {is_constant.sum()} of "
            f"its {len(margins)} binary models. {effect}.",
            stacklevel=3,
        )
    is_missing = ~np.isfinite(found.values)
    if is_missing.any():
        _refuse_missing_values(
            found, is_missing & np.repeat(coef.any(axis=0), np.diff(found.indptr))
        )
    sigmoids = _finite_sigmoids(libsvm.sigmoids, margins)
    if not regresses:
        # LIBSVM asks whether a margin is above zero, which NaN is not.
        margins[is_constant] = np.where(margins[is_constant] > 0, 1, -1) * _CONSTANT_MARGIN
    return replace(libsvm, coef=coef, intercept=margins, sigmoids=sigmoids)


def _binary_models(libsvm: LibsvmModel) -> Indices:
    """Return the binary model that each packed coefficient belongs to."""
    k = len(libsvm.n_support)
    if k == 1:
        return np.zeros(libsvm.coef.shape, np.intp)
    return packed.owners(libsvm.n_support)


def _refuse_missing_values(found: SupportVectors, is_used: Mask) -> None:
    if is_used.any():
        entry = int(is_used.argmax())
        raise found.line_of_entry(entry).error(f"'{found.values[entry]}' is not a finite number")


def _finite_sigmoids(sigmoids: Floats, intercept: Floats) -> Floats:
    """Give a pair whose probability is not a function of its margin LIBSVM's constant one."""
    if not sigmoids.size:
        return sigmoids
    slope, bias = sigmoids
    is_constant = ~(np.isfinite(intercept) & np.isfinite(slope) & np.isfinite(bias))
    with np.errstate(invalid="ignore", over="ignore"):
        logits = np.nan_to_num(slope * intercept + bias, nan=_LARGEST_LOGIT)
    constant = logits.clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    return np.array([np.where(is_constant, 0.0, slope), np.where(is_constant, constant, bias)])


def _training_rows(found: SupportVectors) -> Indices:
    """With a precomputed kernel, a support vector is 0:row, counted from 1."""
    rule = "with a precomputed kernel, the only pair must be 0:row"
    if (is_wrong := np.diff(found.indptr) != 1).any() or (is_wrong := found.indices != 0).any():
        raise found.line(int(is_wrong.argmax())).error(rule)
    rows = found.values
    if (is_wrong := (rows < 1) | (rows >= INTEGER_LIMIT) | (rows != np.floor(rows))).any():
        found.line(is_wrong.argmax()).integers(rows[is_wrong], "a row", 1)  # which raises
    return rows.astype(np.intp) - 1


def _matrix(found: SupportVectors, n_features: int | None, zero_based: bool | str) -> Matrix:
    has_zero = not found.indices.all()
    if has_zero and not zero_based:
        line = found.line_of_entry(int(found.indices.argmin()))
        raise line.error("there is an index 0, but zero_based is False")
    first = int(not (has_zero if zero_based == "auto" else zero_based))
    columns = found.indices - first
    width = _width(found, columns, n_features)
    if zero_based == "auto" and first and 0 < columns.max(initial=-1) + 1 < width:
        warnings.warn(
            f"The model's indices, none below 1 or above {columns.max() + 1}, fit {width} columns "
            f"whether they count from 0 or from 1. They were read as counting from 1, as is usual "
            f"in LIBSVM. Pass zero_based=False to confirm that, or True.",
            stacklevel=3,
        )
    # A value that is not finite is refused later, unless its vector has no effect.
    values = np.where(np.isfinite(found.values), found.values, 0.0)
    shape = len(found.line_numbers), width
    matrix = sparse.csr_array((values, columns, found.indptr.copy()), shape=shape)
    matrix.eliminate_zeros()
    return densified_if_cheap(matrix)


def _width(found: SupportVectors, columns: Indices, n_features: int | None) -> int:
    """Return the number of columns, given that of each entry; 0 if any number will do."""
    needed = int(columns.max(initial=-1)) + 1
    if n_features is None:
        if len(found.line_numbers) and not needed:
            raise ValueError("No support vector of this model has a feature, so pass n_features.")
        return needed
    if n_features < needed:
        raise found.line_of_entry(int(columns.argmax())).error(
            f"this support vector needs {needed} columns, but n_features is {n_features}. Give "
            f"the data that many, as load_svmlight_file(..., n_features={needed}) does"
        )
    return int(n_features)
