"""The usual reasons why an SVM disappoints, each with its remedy."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from svmkit._diagnosis import remedies
from svmkit._public import public
from svmkit._typing import Floats, Matrix


@public()
class Finding(NamedTuple):
    """Something that looks wrong with a model.

    Attributes
    ----------
    kind : str
        One of "unscaled", "offset", "support", "gamma_large", "gamma_small", "class", "indefinite",
        "unconverged", "target_scale", "useless", "overfit" and "false_alarms".
    problem : str
        What was seen.
    remedy : str
        What to try.
    """

    kind: str
    problem: str
    remedy: str


def about_features(X: Matrix, names: np.ndarray | None) -> Iterator[Finding]:
    """`X` is a sample of what the SVM itself was given."""

    def named(column: int) -> str:
        return f"feature {column if names is None else repr(names[column])}"

    X = X.astype(float)
    high, low = (
        np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (X.max(0), X.min(0))
    )
    varying = np.flatnonzero(high > low)
    if not len(varying):
        return
    ranges = (high - low)[varying]
    # A sparse column's spread says more about how often it is set than about its units.
    spreads = ranges / 5 if sparse.issparse(X) else X[:, varying].std(axis=0)
    typical = np.sort([ranges, spreads], axis=1)[:, (len(varying) - 1) // 2]
    widest = int(spreads.argmax())
    ratio = min(2 * ranges[widest] / typical[0], spreads[widest] / typical[1])
    if ratio > (200 if sparse.issparse(X) else 20):
        yield Finding(
            "unscaled",
            f"The features are unscaled: {named(int(varying[widest]))} varies "
            f"{spreads[widest] / typical[1]:,.0f} times as much as a typical one, and drowns it.",
            "Put a StandardScaler (MaxAbsScaler for sparse data) before the SVM.",
        )
    offsets = np.minimum(np.abs(high), np.abs(low))[varying] * (high * low > 0)[varying] / spreads
    if offsets.max() > 100:
        yield Finding(
            "offset",
            f"There is a large offset: {named(varying[offsets.argmax()])} lies "
            f"{offsets.max():,.0f} times its spread from zero. That distorts gamma='scale', the "
            "poly and sigmoid kernels and a penalised intercept.",
            "Centre the features, for instance with a StandardScaler.",
        )


def about_kernel(block: Floats, name: str) -> Iterator[Finding]:
    """`block` is the kernel matrix of a sample."""
    values = np.linalg.eigvalsh((block + block.T) / 2)
    if values[0] < -1e-6 * np.abs(values).max():
        yield Finding(
            "indefinite",
            f"The kernel matrix is not positive semidefinite: a sample has eigenvalues from "
            f"{values[0]:.3g} to {values[-1]:.3g}. The fit is only a local optimum.",
            "Use a true kernel such as 'rbf', or clip the matrix's negative eigenvalues to zero.",
        )
    if name == "rbf" and len(block) > 1 and block.min() < 1 and np.quantile(block, 0.05) > 0.998:
        yield Finding(
            "gamma_small",
            "gamma is far too small: nearly all kernel values are above 0.998, so the rows all "
            "look alike and the model is at best linear.",
            "Raise gamma: start from gamma='scale', and search around that.",
        )


def about_neighbours(similarity: Floats) -> Iterator[Finding]:
    """`similarity` holds, for a sample, the RBF kernel's sum over all the other samples."""
    if np.median(similarity) < 0.05:
        yield Finding(
            "gamma_large",
            "gamma is far too large: most rows have no neighbour within the kernel's reach, so the "
            "model memorises them and gives new rows a constant.",
            "Lower gamma: start from gamma='scale', and search around that.",
        )


def about_support(share: float, model: BaseEstimator) -> Iterator[Finding]:
    is_expected = getattr(model, "nu", 0) >= 0.8 or hasattr(model, "quantile")
    if share > 0.9 and not is_expected:
        remedy = (
            f"If the training error is high: {remedies.to_fit_more(model)} "
            f"If it is nearly zero: {remedies.to_fit_less(model)}"
        )
        if hasattr(model, "epsilon"):
            remedy = "Raise epsilon to about the noise in y. " + remedy
        yield Finding(
            "support",
            f"Nearly every row ({share:.0%}) is a support vector, so the model is slow, and "
            "probably fits too little or too much.",
            remedy,
        )


def about_convergence(model: BaseEstimator) -> Iterator[Finding]:
    if getattr(model, "fit_status_", 0):
        yield Finding(
            "unconverged",
            "The fit ended with a ConvergenceWarning, so it is not the optimum that was asked for.",
            "Fit again, and follow the warning's advice.",
        )
