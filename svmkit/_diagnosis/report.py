"""`diagnose`, and the report that it returns."""

import html
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_regressor

from svmkit import _validation as rules
from svmkit._data.collection import count
from svmkit._diagnosis import findings, geometry
from svmkit._diagnosis.findings import Finding
from svmkit._diagnosis.members import Member, checked_target, members
from svmkit._diagnosis.performance import Outcome, about_answers
from svmkit._diagnosis.subject import fitted_kernel, fitted_on, kernel_block, spaced
from svmkit._estimators.base import Estimator
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._public import public
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, MatrixLike, Vector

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
        The estimator that was examined; of a wrapper with several, the first.
    findings : list of Finding
        What looks wrong; empty for a healthy model.
    slack : ndarray of shape (n_samples,)
        How far each sample is past the margin, or out of the tube, in the binary model where it is
        worst.
    role : ndarray of shape (n_samples,)
        "outside" the margin (clear of it, at no cost), "on" it, "inside" it, or "misclassified".
        A regressor's samples beyond the tube, and a one-class model's outliers, are "inside".
    margin_width : ndarray of shape (n_models,)
        ``2 / |w|``, in the kernel's feature space. NaN where the estimator does not determine it.
    n_free, n_bounded : ndarray of shape (n_models,)
        The support vectors below and at their upper bound. For any model but a kernel SVM
        on its own training samples, the samples on and inside the margin.
    primal_objective, dual_objective : ndarray of shape (n_models,)
        The optimum lies between the two. NaN where the estimator does not determine it.
    support_vector_bound : float
        The share of samples that are support vectors, which bounds the leave-one-out error.
    radius_margin_bound : ndarray of shape (n_models,)
        ``(R^2 |w|^2 + sum of slacks) / n``, where R is the radius of a sample about its mean in
        feature space. It estimates an error bound, is loose, and serves to compare models. NaN
        unless the model is a classifier.
    train_score, test_score : float
        The accuracy, or a regressor's R² (D² for a quantile), or the share of samples that a
        one-class model does not flag. NaN without test samples.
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
    train_score: float
    test_score: float

    def __repr__(self) -> str:
        def span(values: np.ndarray, form: str = ".4g") -> str:
            known = np.sort(values[~np.isnan(values)])
            return " to ".join(
                dict.fromkeys(format(end, form) for end in (*known[:1], *known[-1:]))
            )

        roles = {role: np.count_nonzero(self.role == role) for role in _ROLES}
        table = {
            "rows": ", ".join(f"{n:,} {role}" for role, n in roles.items() if n),
            "training score": span(np.array([self.train_score]), ".3f"),
            "test score": span(np.array([self.test_score]), ".3f"),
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
    y: MatrixLike | None = None,
    sample_weight: Vector | None = None,
    *,
    X_test: Collection = None,
    y_test: MatrixLike | None = None,
) -> Diagnosis:
    """Measure a fitted model's margin, objectives and scores, and look for the usual mistakes.

    Parameters
    ----------
    model : estimator
        A fitted svmkit estimator, or a ``Pipeline``, search or other wrapper that holds some.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples that it was fitted on, in the same order.
    y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
        Their labels or targets; not needed for ``OneClassSVM``.
    sample_weight : array-like of shape (n_samples,), default=None
        The weights that it was fitted with.
    X_test, y_test : array-like, default=None
        Samples that it has not seen, which show whether it has learned noise. For ``OneClassSVM``
        they must be normal ones.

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
    y = checked_target(model, X, y, "diagnose")
    weights = rules.checked_sample_weight(sample_weight, count(X))
    depth = np.full(len(weights), -np.inf)
    role = np.zeros(len(weights), int)
    first = None
    found: dict[str, Finding] = {}
    by_model = []
    shares = []
    for member in members(model, X, y):
        own = _examined(member, weights[member.rows], is_first=first is None)
        first = first or member
        depth[member.rows] = np.maximum(depth[member.rows], own.depth)
        role[member.rows] = np.maximum(role[member.rows], own.role)
        found |= {finding.kind: finding for finding in own.findings if finding.kind not in found}
        by_model += own.by_model
        shares.append(own.support_share)
    assert first is not None
    quantile = getattr(first.model, "quantile", None)
    train = Outcome.of(model, X, y, weights, quantile)
    test = None
    if X_test is not None:
        y_test = checked_target(model, X_test, y_test, "X_test")
        test = Outcome.of(model, X_test, y_test, np.ones(count(X_test)), quantile)
    elif y_test is not None:
        raise ValueError("y_test needs X_test.")
    if is_classifier(model):
        is_wrong = (train.predicted != train.y).reshape(len(train.y), -1).any(axis=1)
        role[np.flatnonzero(weights)[is_wrong]] = 3
    widths, free, bounded, primal, dual, bound = map(np.array, zip(*by_model, strict=True))
    return Diagnosis(
        model=" ".join(repr(first.model).split()),
        findings=[*found.values(), *about_answers(model, first, train, test)],
        slack=np.maximum(depth, 0),
        role=_ROLES[role],
        margin_width=widths,
        n_free=free,
        n_bounded=bounded,
        primal_objective=primal,
        dual_objective=dual,
        support_vector_bound=max(shares),
        radius_margin_bound=bound,
        train_score=train.score,
        test_score=test.score if test else np.nan,
    )


class _Examined(NamedTuple):
    depth: Floats
    role: Indices
    by_model: list[tuple[float, int, int, float, float, float]]
    support_share: float
    findings: list[Finding]


def _examined(member: Member, weights: Floats, is_first: bool) -> _Examined:
    """The data and the kernel of a wrapper's members are much alike, so only the first's count."""
    svm, X, y, _, saw_them = member
    is_svm = isinstance(svm, SupportVectorEstimator)
    has_duals = is_svm and saw_them and not hasattr(svm, "compression_")
    if has_duals and not fitted_on(svm, X):
        raise ValueError("diagnose needs the rows that the model was fitted on, in the same order.")
    used = np.flatnonzero(weights)
    block = kernel_block(svm, X, spaced(used, _KERNEL_SAMPLE))
    squared_radius = np.nan
    if is_classifier(svm):
        squared_radius = (block.diagonal() - 2 * block.mean(axis=0) + block.mean()).max()
    depth = np.full(len(weights), -np.inf)
    by_model: list[tuple[float, int, int, float, float, float]] = []
    for index, part in enumerate(geometry.parts(svm, X, y, weights, has_duals)):
        own, measures = geometry.measure(svm, index, part, saw_them)
        depth[part.samples] = np.maximum(depth[part.samples], own)
        norm, free, bounded, primal, dual, slack = measures
        with np.errstate(divide="ignore", invalid="ignore"):
            bound = (squared_radius * norm + slack) / part.weights.sum()
            by_model.append((2 / np.sqrt(norm), free, bounded, primal, dual, bound))
    band = geometry.on_margin_band(svm, y if is_regressor(svm) else np.arange(2.0))
    role = (depth >= -band).astype(int) + (depth > band)
    share = float(np.mean(role[used] > 0))
    if is_svm:
        share = len(svm.support_) / (len(used) if saw_them else svm.shape_fit_[0])
    found = [
        *(_about_data(svm, X, used, block) if is_first else ()),
        *findings.about_convergence(svm),
    ]
    if is_svm and len(used) >= 30 and np.size(y) <= len(weights):  # several outputs share theirs
        found += findings.about_support(share, svm)
    return _Examined(depth, role, by_model, share, found)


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
