"""Each model's margin, slacks and objectives, recomputed from its predictions."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.base import is_classifier

from svmkit._data.collection import dense, take
from svmkit._diagnosis.subject import margins
from svmkit._estimators.access import fitted_model, threshold_shift
from svmkit._estimators.base import Estimator
from svmkit._estimators.linear import PENALTIES
from svmkit._estimators.linear_base import LinearEstimator
from svmkit._estimators.one_class import OneClassSVM
from svmkit._estimators.quantile import QuantileSVR
from svmkit._estimators.svc import NuSVC
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._estimators.svr import NuSVR
from svmkit._model import packed
from svmkit._model.model import Indicator
from svmkit._typing import Collection, Floats, Indices


class Part(NamedTuple):
    """One model, on the samples that it was fitted to."""

    samples: Indices
    y: Floats  # targets, or +1 and -1
    weights: Floats
    fitted: Floats
    coef: Floats | None  # the dual coefficients, if they are known


class Measures(NamedTuple):
    squared_norm: float
    free: int
    bounded: int
    primal: float
    dual: float
    total_slack: float


def parts(
    model: Estimator, X: Collection, y: Collection, sample_weights: Floats, with_coef: bool = True
) -> Iterator[Part]:
    """Yield the binary models. `with_coef` needs a kernel SVM, and its training samples."""
    function, classes = fitted_model(model)
    samples = np.arange(len(sample_weights))
    coef = None
    if with_coef:
        coef = np.zeros((len(function.coef), len(samples)))
        coef[:, model.support_] = function.coef
    if classes is None or isinstance(classes, Indicator):
        columns = np.ones((1, len(samples))) if y is None else y.reshape(len(y), -1).T
        if len(columns) != len(function.intercept):
            raise ValueError(
                f"y has {len(columns)} columns, but the model has {len(function.intercept)}."
            )
        for index, (column, fitted) in enumerate(zip(columns, margins(model, X).T, strict=True)):
            factors = classes.class_weight[index, column.astype(int)] if classes else 1
            target = 2.0 * column - 1 if classes else column.astype(float)
            own = None if coef is None else coef[index]
            yield Part(samples, target, factors * sample_weights, fitted, own)
        return
    if y.ndim > 1:
        raise ValueError(f"y has {y.shape[1]} columns, but the model has 1.")
    k = len(model.classes_)
    is_known = np.isin(y, model.classes_)  # a member of an ensemble may lack a class
    codes = np.where(is_known, model.classes_.searchsorted(y), -1)
    weights = sample_weights * model.class_weight_[codes] * is_known
    if k == 2 or not classes.scheme.is_pairwise:
        for index, fitted in enumerate(margins(model, X).T):
            is_own = codes == (1 if k == 2 else index)
            is_linear = isinstance(model, LinearEstimator)
            shares = np.where(is_own, weights, sample_weights) if is_linear and k > 2 else weights
            yield Part(
                samples, 2.0 * is_own - 1, shares, fitted, None if coef is None else coef[index]
            )
        return
    # A sample meets only the k - 1 models of its own class, laid out as its coefficients are.
    members = [samples[codes == c] for c in range(k)]
    fitted = np.zeros((k - 1, len(samples)))
    for c, own in enumerate(members):
        models = packed.pair_index(c, packed.opponents(np.array([c]), k)[:, 0], k)
        if len(own):
            fitted[:, own] = margins(model, take(X, own), models).T
    for i, j in zip(*packed.pairs(k), strict=True):
        sizes = (len(members[i]), len(members[j]))
        both = np.concatenate([members[i], members[j]])
        entries = np.repeat((packed.row_against(i, j), packed.row_against(j, i)), sizes), both
        own = None if coef is None else coef[entries]
        yield Part(both, np.repeat((1.0, -1.0), sizes), weights[both], fitted[entries], own)


def measure(model: Estimator, index: int, part: Part, is_training: bool) -> tuple[Floats, Measures]:
    """Return how far each sample is into the margin (negative if clear of it), and the totals."""
    _, y, weights, fitted, coef = part
    if coef is None:
        return _by_margins(model, index, part, is_training)
    fitted = fitted - threshold_shift(model)
    intercept = model.intercept_[index] - threshold_shift(model)
    size = float(np.abs(coef).sum())
    # With coefficients that sum to zero any constant may be taken off, and the mean loses least.
    level = intercept if isinstance(model, OneClassSVM) or not size else fitted[coef != 0].mean()
    norm = float(coef @ (fitted - level))
    nu_weight = getattr(model, "nu", 0) * weights.sum()
    C = size / nu_weight if isinstance(model, NuSVC) else getattr(model, "C", 1)
    if isinstance(model, QuantileSVR):  # a sample costs by its side, and so does its coefficient
        above, below = 2 * model.quantile * weights, 2 * (1 - model.quantile) * weights
        sizes = np.where(coef > 0, above, below)
        weights = np.where(y > fitted, above, below)
    else:
        sizes = weights
    box = np.where(sizes > 0, C, 0) * sizes
    at_bound = (coef != 0) & (np.abs(coef) >= box * (1 - 1e-9))
    is_free = (coef != 0) & ~at_bound
    if isinstance(model, OneClassSVM):
        depth = -fitted
        fixed = intercept * nu_weight
        gain = 0.0
    elif is_classifier(model):
        depth = 1 - y * fitted
        fixed = 0.0
        gain = size
    elif isinstance(model, NuSVR):
        errors = np.abs(y - fitted)
        epsilon = errors[is_free].mean() if is_free.any() else errors[coef == 0].max(initial=0)
        depth = errors - epsilon
        fixed = C * nu_weight * epsilon
        gain = float(y @ coef)
    else:
        epsilon = np.float64(getattr(model, "epsilon", 0))
        depth = np.abs(y - fitted) - epsilon
        fixed = 0.0
        gain = float(y @ coef) - epsilon * size
    slack = float(weights @ np.maximum(depth, 0))
    primal = norm / 2 + fixed + (C * slack if np.isfinite(C) else 0)
    counts = int(is_free.sum()), int(at_bound.sum())
    return depth, Measures(norm, *counts, primal, gain - norm / 2, slack)


def _by_margins(
    model: Estimator, index: int, part: Part, is_training: bool
) -> tuple[Floats, Measures]:
    """Without dual coefficients, only a linear model's objectives are known."""
    _, y, weights, fitted, _ = part
    if is_classifier(model):
        depth = 1 - y * fitted
    elif isinstance(model, OneClassSVM):
        depth = -fitted
    else:
        found = np.nan_to_num(np.ravel(getattr(model, "epsilon_", 0)))
        depth = np.abs(y - fitted) - getattr(model, "epsilon", found[index % len(found)])
    slack = np.maximum(depth, 0)
    band = on_margin_band(model, y)
    norm = primal = dual = np.nan
    if isinstance(model, LinearEstimator):
        function = fitted_model(model).function
        w = np.ravel(dense(function.coef[[index]]))
        norm = float(w @ w)
        # The joint objective is not a sum over models.
        if is_training and getattr(model, "multi_class", "ovr") == "ovr":
            scaling = getattr(model, "intercept_scaling", np.inf)
            penalty = getattr(model, "penalty", "l2")
            primal = PENALTIES[penalty](model).value(
                np.append(w, function.intercept[index] / scaling)[None]
            )
            primal += (
                model.C * weights @ slack ** (1 + getattr(model, "loss", "").startswith("squared"))
            )
            if hasattr(model, "dual_gap_") and penalty != "relevance_features":  # not convex
                dual = primal - model.dual_gap_.max()
    used = weights > 0
    free = int((used & (np.abs(depth) <= band)).sum())
    bounded = int((used & (depth > band)).sum())
    return depth, Measures(norm, free, bounded, primal, dual, float(weights @ slack))


def on_margin_band(model: Estimator, y: Floats) -> float:
    """Return how near the margin a sample has to be to count as on it."""
    tol = max(getattr(model, "tol", 0), 1e-6) if isinstance(model, SupportVectorEstimator) else 1e-3
    if isinstance(model, OneClassSVM):
        return tol * min(1, abs(model.intercept_[0]))
    return tol * min(1, float(np.ptp(y)) if len(y) and np.ptp(y) else 1)
