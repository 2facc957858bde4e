"""What every exporter asks of a model."""

import numpy as np
from sklearn.base import BaseEstimator

from svmkit.kernels import Kernel

_STANDARD_KERNELS = "linear", "poly", "rbf", "sigmoid", "precomputed"


def refusal(estimator: BaseEstimator, target: str, reason: str) -> ValueError:
    return ValueError(f"This {type(estimator).__name__} cannot be exported to {target}: {reason}.")


def standard_name(estimator: BaseEstimator, kernel: Kernel, target: str) -> str:
    """Return the name of the estimator's fitted `kernel`, if it is one that scikit-learn has."""
    if kernel._name in _STANDARD_KERNELS and getattr(kernel, "columns", None) is None:
        return kernel._name
    known = ", ".join(_STANDARD_KERNELS[:-1])
    reason = f"its kernel {estimator.kernel!r} is not {known} or precomputed"
    raise refusal(estimator, target, reason)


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
