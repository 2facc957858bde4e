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
from svmkit._estimators.one_class import OneClassSVM
from svmkit._estimators.quantile import QuantileSVR
from svmkit._estimators.svc import NuSVC
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._estimators.svr import NuSVR
from svmkit._model import packed
from svmkit._model.expansion import KernelExpansion
from svmkit._typing import Collection, Floats, Indices


class Part(NamedTuple):
    """One model, on the samples that it was fitted to."""

    samples: Indices
    y: Floats  # targets, or +1 and -1
    weights: Floats
    fitted: Floats
    coef: Floats | None  # the dual coefficients, which a linear estimator does not keep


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
    """Yield the models. Their coefficients mean something only on the training samples."""
    coef = None
    is_packed = False
    if isinstance(function := fitted_model(model).function, KernelExpansion):
        is_packed = function.class_bounds is not None
        coef = np.zeros((len(function.coef), len(sample_weights)))
        if with_coef:
            coef[:, model.support_] = function.coef
    samples = np.arange(len(sample_weights))
    if not is_classifier(model):
        target = np.ones(len(samples)) if isinstance(model, OneClassSVM) else y
        yield Part(
            samples,
            target,
            sample_weights,
            margins(model, X)[:, 0],
            None if coef is None else coef[0],
        )
        return
    k = len(model.classes_)
    codes = model.classes_.searchsorted(y)
    weights = sample_weights * model.class_weight_[codes]
    if coef is None or not is_packed:
        for index, fitted in enumerate(margins(model, X).T):
            own = codes == (1 if k == 2 else index)
            shares = np.where(own, weights, sample_weights) if coef is None and k > 2 else weights
            yield Part(
                samples, 2.0 * own - 1, shares, fitted, None if coef is None else coef[index]
            )
        return
    # A sample meets only the k - 1 models of its own class, laid out as its coefficients are.
    members = [samples[codes == c] for c in range(k)]
    fitted = np.zeros_like(coef)
    for c, own in enumerate(members):
        models = packed.pair_index(c, packed.opponents(np.array([c]), k)[:, 0], k)
        if len(own):
            fitted[:, own] = margins(model, take(X, own), models).T
    for i, j in zip(*packed.pairs(k), strict=True):
        sizes = (len(members[i]), len(members[j]))
        both = np.concatenate([members[i], members[j]])
        entries = np.repeat((packed.row_against(i, j), packed.row_against(j, i)), sizes), both
        yield Part(
            both, np.repeat((1.0, -1.0), sizes), weights[both], fitted[entries], coef[entries]
        )


def measure(model: Estimator, index: int, part: Part) -> tuple[Floats, Measures]:
    """Return how far each sample is into the margin (negative if clear of it), and the totals."""
    _, y, weights, fitted, coef = part
    if coef is None:
        return _measure_linear(model, index, part)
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


def _measure_linear(model: Estimator, index: int, part: Part) -> tuple[Floats, Measures]:
    _, y, weights, fitted, _ = part
    function = fitted_model(model).function
    w = np.ravel(dense(function.coef[[index]]))
    intercept = function.intercept[index]
    depth = 1 - y * fitted if is_classifier(model) else np.abs(y - fitted) - model.epsilon
    slack = np.maximum(depth, 0)
    band = on_margin_band(model, y)
    penalised = np.append(w, intercept / getattr(model, "intercept_scaling", np.inf))
    primal = PENALTIES[getattr(model, "penalty", "l2")](model).value(penalised[None])
    primal += model.C * weights @ slack ** (1 + getattr(model, "loss", "").startswith("squared"))
    dual = np.nan
    if getattr(model, "multi_class", "ovr") != "ovr":
        primal = np.nan  # the joint objective is not a sum over models
    elif hasattr(model, "dual_gap_") and model.penalty != "relevance_features":  # not convex
        dual = primal - model.dual_gap_.max()
    used = weights > 0
    free = (used & (np.abs(depth) <= band)).sum()
    bounded = (used & (depth > band)).sum()
    return depth, Measures(float(w @ w), free, bounded, primal, dual, float(weights @ slack))


def on_margin_band(model: Estimator, y: Floats) -> float:
    """Return how near the margin a sample has to be to count as on it."""
    tol = max(getattr(model, "tol", 0), 1e-6) if isinstance(model, SupportVectorEstimator) else 1e-3
    if isinstance(model, OneClassSVM):
        return tol * min(1, abs(model.intercept_[0]))
    return tol * min(1, float(np.ptp(y)) or 1)
