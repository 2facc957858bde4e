"""What every exporter asks of a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmkit._estimators.classifiers import KernelClassifier
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._gram.vector import VectorKernel
from svmkit._typing import Indices

_STANDARD_KERNELS = ("linear", "poly", "rbf", "sigmoid")


def refusal(model: Any, target: str, reason: str) -> ValueError:
    return ValueError(f"This {type(model).__name__} cannot be exported to {target}: {reason}.")


def standard_kernel(model: KernelEstimator, target: str) -> VectorKernel | None:
    """Return the fitted kernel, or None for a precomputed one. Refuse the others."""
    kernel = model._fitted_kernel()
    if isinstance(kernel, VectorKernel) and kernel.name in _STANDARD_KERNELS:
        return kernel
    if isinstance(kernel, str) and kernel == "precomputed":
        return None
    known = ", ".join(_STANDARD_KERNELS)
    raise refusal(model, target, f"its kernel {model.kernel!r} is not {known} or precomputed")


def label_order(model: KernelClassifier) -> Indices:
    """Return the places in `classes_` in the order in which they win tied votes."""
    k = len(model.classes_)
    # A margin of zero goes to the later of a pair, which with two classes is our first.
    return getattr(model, "_label_order", np.array([1, 0]) if k == 2 else np.arange(k))


def whole_numbers(classes: np.ndarray, bits: int) -> np.ndarray | None:
    """Return the labels as int64, if all are whole numbers that fit in this many bits."""
    labels = classes.tolist()
    limit = 2 ** (bits - 1)
    if classes.dtype.kind in "biufO" and all(
        isinstance(label, int | float | np.integer) and -limit <= label < limit and label % 1 == 0
        for label in labels
    ):
        return np.array(labels, np.int64)
    return None
