"""Fitted estimators as LIBSVM's model files."""

import os
import shutil
import uuid
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svmkit import _validation as rules
from svmkit._estimators.access import fitted_model
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._interchange.exporting import refusal, standard_name, whole_numbers
from svmkit._interchange.libsvm_format import ESTIMATORS, INTEGER_BITS, KERNELS, NOISE_MODELS
from svmkit._interchange.libsvm_model import LibsvmModel
from svmkit._model.expansion import KernelExpansion
from svmkit._model.model import Classes
from svmkit._public import public

_TARGET = "LIBSVM's format"
_SVM_TYPES = {estimator: name for name, estimator in ESTIMATORS.items()}
_KERNEL_TYPES = {ours: (name, keys) for name, (ours, keys) in KERNELS.items()}


@public()
def save_libsvm_model(
    model: SupportVectorEstimator, path: str | os.PathLike[str], *, zero_based: bool = False
) -> None:
    """Write a model that LIBSVM's ``svm-predict`` and ``load_libsvm_model`` read.

    Parameters
    ----------
    model : estimator
        A fitted ``SVC``, ``NuSVC``, ``SVR``, ``NuSVR`` or ``OneClassSVM``.
    path : str or path-like
        The file to write. If saving fails, it stays as it was.
    zero_based : bool, default=False
        Give the first column index 0, not 1. It must match the data files that LIBSVM is given.

    Raises
    ------
    ValueError
        If the format cannot express the model's kernel, labels, multiclass scheme or several
        outputs.
    """
    rules.check_values("save_libsvm_model", locals(), {"zero_based": rules.BOOLEAN})
    if type(model) not in _SVM_TYPES:
        raise TypeError(
            f"LIBSVM's format holds one of svmkit's {', '.join(t.__name__ for t in _SVM_TYPES)}, "
            f"not {type(model).__module__}.{type(model).__name__}. Pass a search's "
            f"best_estimator_ or a Pipeline's last step, or convert with from_sklearn."
        )
    function, classes = fitted = fitted_model(model)
    if fitted.n_outputs > 1:
        raise refusal(model, _TARGET, "it has several labels or targets. Fit and save each alone")
    assert isinstance(function, KernelExpansion)
    kernel = function.kernel
    svm_type = _SVM_TYPES[type(model)]
    kernel_type, keys = _KERNEL_TYPES[standard_name(model, kernel, _TARGET)]
    libsvm = LibsvmModel.of(function, classes, has_vectors=kernel_type != "precomputed")
    if kernel_type == "linear" and libsvm.sum_loses_digits():
        libsvm = libsvm.as_weights(model.coef_)
    if classes:
        libsvm, ending = _classifier_entries(model, classes, libsvm)
    else:
        key, _, attribute = NOISE_MODELS[svm_type]
        ending = {key: getattr(model, attribute, ())}
    header = {
        "svm_type": svm_type,
        "kernel_type": kernel_type,
        **{key: getattr(kernel, key) for key in keys},
        "nr_class": len(libsvm.coef) + 1,
        "total_sv": len(libsvm.support),
        "rho": -libsvm.intercept,
        **ending,
    }
    # A model of one class has no rho, and still has its line.
    given = {key: row for key, row in header.items() if np.size(row) or key == "rho"}
    lines = (_line(key, *np.ravel(row).tolist()) for key, row in given.items())
    _write_whole(Path(path), chain(lines, ["SV\n"], _vector_lines(libsvm, int(not zero_based))))


def _classifier_entries(
    model: SupportVectorEstimator, classes: Classes, libsvm: LibsvmModel
) -> tuple[LibsvmModel, dict[str, Any]]:
    """Return the model in the file's order of classes, and what the header says of those."""
    labels = whole_numbers(model.classes_, INTEGER_BITS)
    if labels is None:
        reason = f"its labels {model.classes_[:3].tolist()} are not 32-bit integers. Encode them"
        raise refusal(model, _TARGET, reason)
    if len(labels) > 2 and classes.scheme.name != "ovo":
        reason = f"it has multi_class={classes.scheme.name!r}, and LIBSVM has only 'ovo'"
        raise refusal(model, _TARGET, reason)
    if len(labels) > 2 and classes.break_ties and not libsvm.sigmoids.size:
        raise refusal(model, _TARGET, "it has break_ties=True, and LIBSVM takes the first class")
    if libsvm.sigmoids.size and np.ptp(classes.factors[classes.scheme.present]):
        warnings.warn(
            "LIBSVM's format has no class weights. The probabilities stay the same, but the labels "
            "of svm-predict -b 1 and load_libsvm_model are the most probable classes, unlike this "
            "model's. Multiply their probabilities by class_weight_ to get its labels.",
            stacklevel=3,
        )
    order = classes.scheme.tie_order
    if order is None:  # a margin of zero goes to the later of a pair, which of two is our first
        order = np.array([1, 0]) if len(labels) == 2 else np.arange(len(labels))
    order = order[classes.scheme.present[order]]
    libsvm = libsvm.with_classes(order)
    slope, bias = libsvm.sigmoids
    entries = {"label": labels[order], "probA": slope, "probB": bias, "nr_sv": libsvm.n_support}
    return libsvm, entries


def _vector_lines(libsvm: LibsvmModel, first: int) -> Iterator[str]:
    if libsvm.vectors is None:
        for coef, row in zip(libsvm.coef.T, libsvm.support, strict=True):
            yield _line(*coef.tolist(), f"0:{row + 1}")
        return
    rows = rules.canonical(sparse.csr_array(libsvm.vectors))
    # Stating the first and last column once, even as zeros, tells a reader the range of indices.
    pairs = {0: 0.0, rows.shape[1] - 1: 0.0}
    for coef, (start, stop) in zip(libsvm.coef.T, pairwise(rows.indptr), strict=True):
        pairs.update(
            zip(rows.indices[start:stop].tolist(), rows.data[start:stop].tolist(), strict=True)
        )
        yield _line(*coef.tolist(), *(f"{i + first}:{pairs[i]}" for i in sorted(pairs)))
        pairs = {}


def _line(*words: object) -> str:
    return " ".join(map(str, words)) + "\n"


def _write_whole(path: Path, lines: Iterable[str]) -> None:
    path = path.resolve()  # so that a link stays a link
    if path.exists() and not path.is_file():
        raise ValueError(f"{path} is not a regular file, so a model cannot take its place.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save {path.name} in.")
    draft = path.with_name(f".svmkit-{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "x", encoding="ascii", newline="\n") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.writelines(lines)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
