"""Fitted estimators as LIBSVM's model files."""

from __future__ import annotations

import os
import shutil
import uuid
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation as rules
from svmkit._estimators.classifiers import KernelClassifier
from svmkit._interchange.exporting import label_order, refusal, standard_kernel, whole_numbers
from svmkit._interchange.libsvm_format import ESTIMATORS, INTEGER_BITS, KERNELS, NOISE_MODELS
from svmkit._interchange.machines import Machines, estimator_sign, read_machines
from svmkit._typing import Matrix

_TARGET = "LIBSVM's format"
_MOST_ROUNDING = 1e-8  # in a margin
_SVM_TYPES = {estimator: name for name, estimator in ESTIMATORS.items()}
_KERNEL_TYPES = {ours: (name, keys) for name, (ours, keys) in KERNELS.items()}


def save_libsvm_model(
    model: Any, path: str | os.PathLike[str], *, zero_based: bool = False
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
        If the format cannot express the model's kernel, labels or multiclass scheme.
    """
    rules.check_values("save_libsvm_model", locals(), {"zero_based": rules.BOOLEAN})
    if type(model) not in _SVM_TYPES:
        raise TypeError(
            f"LIBSVM's format holds one of svmkit's {', '.join(t.__name__ for t in _SVM_TYPES)}, "
            f"not {type(model).__module__}.{type(model).__name__}. Pass a search's "
            f"best_estimator_ or a Pipeline's last step, or convert with from_sklearn."
        )
    check_is_fitted(model)
    kernel = standard_kernel(model, _TARGET)
    svm_type = _SVM_TYPES[type(model)]
    kernel_type, keys = _KERNEL_TYPES[kernel.name if kernel else "precomputed"]
    basis = model._expansion()
    sigmoids = getattr(model, "probA_", ()), getattr(model, "probB_", ())
    machines = read_machines(model, basis.kernel, basis.vectors if kernel else None, sigmoids)
    if kernel_type == "linear" and _sum_loses_digits(machines):
        machines = _as_weights(machines, model.coef_)
    if isinstance(model, KernelClassifier):
        machines, ending = _classifier_entries(model, machines)
    else:
        key, _, attribute = NOISE_MODELS[svm_type]
        ending = {key: getattr(model, attribute, ())}
    header = {
        "svm_type": svm_type,
        "kernel_type": kernel_type,
        **{key: getattr(kernel, key) for key in keys},
        "nr_class": len(machines.coef) + 1,
        "total_sv": len(machines.support),
        "rho": -machines.intercept,
        **ending,
    }
    # A model of one class has no rho, and still has its line.
    given = {key: row for key, row in header.items() if np.size(row) or key == "rho"}
    lines = (_line(key, *np.ravel(row).tolist()) for key, row in given.items())
    _write_whole(Path(path), chain(lines, ["SV\n"], _vector_lines(machines, int(not zero_based))))


def _sum_loses_digits(machines: Machines) -> bool:
    """LIBSVM adds up a linear kernel's terms, which cancel on unscaled data with a large C."""
    squares = np.ravel(sparse.csr_array(machines.vectors).power(2).sum(axis=1))
    return np.finfo(float).eps * (np.abs(machines.coef) @ squares).max(initial=0) > _MOST_ROUNDING


def _as_weights(machines: Machines, weights: Matrix) -> Machines:
    """Return the same linear machines, each with its weights as its only support vector."""
    k = len(machines.n_support)
    n = len(machines.intercept)
    coef = np.full((1, 1), estimator_sign(machines.n_support))
    n_support = np.ones(1, np.intp)
    if k > 1:
        coef = coef * (np.triu_indices(k, 1)[1] == np.arange(1, k)[:, None])
        n_support = np.arange(k)[::-1]  # each vector goes to the first class of its pair
    return replace(machines, vectors=weights, support=np.arange(n), n_support=n_support, coef=coef)


def _classifier_entries(
    model: KernelClassifier, machines: Machines
) -> tuple[Machines, dict[str, Any]]:
    """Return the machines in the file's order of classes, and what the header says of those."""
    labels = whole_numbers(model.classes_, INTEGER_BITS)
    if labels is None:
        reason = f"its labels {model.classes_[:3].tolist()} are not 32-bit integers. Encode them"
        raise refusal(model, _TARGET, reason)
    if len(labels) > 2 and model._multi_class != "ovo":
        reason = f"it has multi_class={model._multi_class!r}, and LIBSVM has only 'ovo'"
        raise refusal(model, _TARGET, reason)
    if len(labels) > 2 and model._break_ties and not machines.sigmoids.size:
        raise refusal(model, _TARGET, "it has break_ties=True, and LIBSVM takes the first class")
    if machines.sigmoids.size and np.ptp(model._probability_weights()[model._present]):
        warnings.warn(
            "LIBSVM's format has no class weights. The probabilities stay the same, but the labels "
            "of svm-predict -b 1 and load_libsvm_model are the most probable classes, unlike this "
            "model's. Multiply their probabilities by class_weight_ to get its labels.",
            stacklevel=3,
        )
    order = label_order(model)
    order = order[model._present[order]]
    machines = machines.with_classes(order)
    slope, bias = machines.sigmoids
    entries = {"label": labels[order], "probA": slope, "probB": bias, "nr_sv": machines.n_support}
    return machines, entries


def _vector_lines(machines: Machines, first: int) -> Iterator[str]:
    if machines.vectors is None:
        for coef, row in zip(machines.coef.T, machines.support, strict=True):
            yield _line(*coef.tolist(), f"0:{row + 1}")
        return
    rows = rules.canonical(sparse.csr_array(machines.vectors))
    # Stating the first and last column once, even as zeros, tells a reader the range of indices.
    pairs = {0: 0.0, rows.shape[1] - 1: 0.0}
    for coef, (start, stop) in zip(machines.coef.T, pairwise(rows.indptr), strict=True):
        pairs.update(
            zip(rows.indices[start:stop].tolist(), rows.data[start:stop].tolist(), strict=True)
        )
        yield _line(*coef.tolist(), *(f"{i + first}:{pairs[i]}" for i in sorted(pairs)))
        pairs = {}


def _line(*words: Any) -> str:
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
