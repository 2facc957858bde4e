"""`diagnose`, and the report that it returns."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import check_consistent_length, column_or_1d

from svmkit import _validation as rules
from svmkit._data.collection import count
from svmkit._diagnosis import findings, geometry
from svmkit._diagnosis.findings import Finding
from svmkit._diagnosis.subject import (
    check_one_output,
    fitted_kernel,
    fitted_on,
    kernel_block,
    spaced,
    unwrapped,
)
from svmkit._estimators.access import fitted_model
from svmkit._estimators.base import Estimator
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._public import public
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Vector

_ROLES = np.array(["outside", "on", "inside", "misclassified"])
_KERNEL_SAMPLE = 500
_FEATURE_SAMPLE = 5000


@public()
@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """What a model did with its training samples. Print it.

    Attributes
    ----------
    model : str
        The estimator that was examined.
    findings : list of Finding
        What looks wrong; empty for a healthy model.
    slack : ndarray of shape (n_samples,)
        How far each sample is past the margin, or out of the tube, in the binary model where it is
        worst.
    role : ndarray of shape (n_samples,)
        "outside" the margin (clear of it, at no cost), "on" it, "inside" it, or "misclassified".
        A regressor's samples beyond the tube, and a one-class model's outliers, are "inside".
    margin_width : ndarray of shape (n_models,)
        ``2 / |w|``, in the kernel's feature space.
    n_free, n_bounded : ndarray of shape (n_models,)
        The support vectors below and at their upper bound. For a linear estimator, the samples on
        and inside the margin.
    primal_objective, dual_objective : ndarray of shape (n_models,)
        The optimum lies between the two. NaN where the estimator does not determine it.
    support_vector_bound : float
        The share of samples that are support vectors, which bounds the leave-one-out error.
    radius_margin_bound : ndarray of shape (n_models,)
        ``(R^2 |w|^2 + sum of slacks) / n``, where R is the radius of a sample about its mean in
        feature space. It estimates an error bound, is loose, and serves to compare models. NaN
        unless the model is a classifier.
    """

    model: str
    findings: list[Finding]
    slack: Floats
    role: np.ndarray
    margin_width: Floats
    n_free: Indices
    n_bounded: Indices
    primal_objective: Floats
    dual_objective: Floats
    support_vector_bound: float
    radius_margin_bound: Floats

    def __repr__(self) -> str:
        def span(values: np.ndarray, form: str = ".4g") -> str:
            ends = dict.fromkeys(format(end, form) for end in (values.min(), values.max()))
            return " to ".join(ends).replace("nan", "")

        roles = {role: np.count_nonzero(self.role == role) for role in _ROLES}
        table = {
            "rows": ", ".join(f"{n:,} {role}" for role, n in roles.items() if n),
            "margin width": span(self.margin_width),
            "free support vectors": span(self.n_free, ","),
            "bounded support vectors": span(self.n_bounded, ","),
            "primal objective": span(self.primal_objective, ".6g"),
            "dual objective": span(self.dual_objective, ".6g"),
            "support-vector bound": f"{self.support_vector_bound:.1%}",
            "radius-margin bound": span(self.radius_margin_bound, ".3g"),
        }
        models = f", {len(self.n_free):,} binary models" if len(self.n_free) > 1 else ""
        lines = [f"{self.model} on {len(self.role):,} rows{models}"]
        lines += [f"  {name:25}{value}" for name, value in table.items() if value]
        lines += ["", "Findings:" if self.findings else "No findings."]
        for finding in self.findings:
            lines += textwrap.wrap(finding.problem, 88, initial_indent="- ", subsequent_indent="  ")
            lines += textwrap.wrap(finding.remedy, 88, initial_indent="  ", subsequent_indent="  ")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


@public()
def diagnose(
    model: BaseEstimator,
    X: Collection,
    y: Vector | None = None,
    sample_weight: Vector | None = None,
) -> Diagnosis:
    """Measure a fitted SVM's margin and objectives, and look for the usual mistakes.

    Parameters
    ----------
    model : estimator
        A fitted svmkit estimator, or a ``Pipeline`` or search that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples that it was fitted on, in the same order.
    y : array-like of shape (n_samples,), default=None
        Their labels or targets; not needed for ``OneClassSVM``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.

    Returns
    -------
    Diagnosis
        The report.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from svmkit import SVC, diagnose
    >>> X, y = load_wine(return_X_y=True)
    >>> [finding.kind for finding in diagnose(SVC().fit(X, y), X, y).findings]
    ['unscaled']
    """
    svm, X = unwrapped(model, X)
    check_one_output(svm, "diagnose")
    if hasattr(svm, "compression_"):
        raise ValueError(
            "A compressed model has no dual solution to examine. Diagnose the original, and see "
            "compression_ for what has changed."
        )
    sample_weights = rules.checked_sample_weight(sample_weight, count(X))
    target = _checked_target(svm, X, y)
    if isinstance(svm, SupportVectorEstimator) and not fitted_on(svm, X):
        raise ValueError("diagnose needs the rows that the model was fitted on, in the same order.")
    depth = np.full(len(sample_weights), -np.inf)
    totals = []
    sizes = []
    for index, part in enumerate(geometry.parts(svm, X, target, sample_weights)):
        own, measures = geometry.measure(svm, index, part)
        depth[part.samples] = np.maximum(depth[part.samples], own)
        totals.append(measures)
        sizes.append(part.weights.sum())
    norms, free, bounded, primal, dual, slacks = map(np.array, zip(*totals, strict=True))
    band = geometry.on_margin_band(svm, target if is_regressor(svm) else np.arange(2.0))
    used = np.flatnonzero(sample_weights)
    role = (depth >= -band).astype(int) + (depth > band)
    n_support = (
        len(svm.support_)
        if isinstance(svm, SupportVectorEstimator)
        else np.count_nonzero(role[used])
    )
    block = kernel_block(svm, X, spaced(used, _KERNEL_SAMPLE))
    found = [*_about_data(svm, X, used, block), *findings.about_convergence(svm)]
    if isinstance(svm, SupportVectorEstimator) and len(used) >= 30:
        found += findings.about_support(n_support / len(used), svm)
    squared_radius = np.nan
    if classes := (fitted := fitted_model(svm)).classes:
        with fitted.predicting(X, svm.n_jobs) as predictor:
            predicted = classes.labels[classes.predicted(predictor)]
        role[predicted != target] = 3
        found += findings.about_classes(target[used], predicted[used])
        squared_radius = (block.diagonal() - 2 * block.mean(axis=0) + block.mean()).max()
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = 2 / np.sqrt(norms)
        bound = (squared_radius * norms + slacks) / sizes
    rows = np.maximum(depth, 0), _ROLES[role]
    by_model = widths, free, bounded, primal, dual
    return Diagnosis(
        " ".join(repr(svm).split()), found, *rows, *by_model, n_support / len(used), bound
    )


def _checked_target(svm: Estimator, X: Collection, y: Collection) -> Collection:
    if not (is_classifier(svm) or is_regressor(svm)):
        return None
    if y is None:
        raise ValueError(f"diagnose needs y for a {type(svm).__name__}.")
    y = column_or_1d(y)
    check_consistent_length(X, y)
    if is_regressor(svm):
        return rules.checked_targets(y)
    if not np.isin(y, svm.classes_).all():
        raise ValueError(f"y has labels that the model has not seen; it knows {svm.classes_}.")
    return y


def _about_data(svm: Estimator, X: Collection, used: Indices, block: Floats) -> Iterator[Finding]:
    kernel = fitted_kernel(svm)
    name = kernel._name if getattr(kernel, "columns", None) is None else "of some columns"
    if name != "precomputed" and not kernel._reads_objects:
        names = getattr(svm, "feature_names_in_", None)
        yield from findings.about_features(X[spaced(used, _FEATURE_SAMPLE)], names)
    yield from findings.about_kernel(block, name)
    if name == "rbf" and len(used) > 1:
        with Workers(svm.n_jobs) as workers:
            sample = spaced(used, 200)
            gram = kernel._sources(X[used]).against(X[sample], workers)
            sums = gram.product(
                np.arange(len(sample)), np.arange(len(used)), np.ones(len(used)), False
            )
        yield from findings.about_neighbours(sums - 1)
