"""Optimality conditions in plain NumPy, read from public attributes alone, and test data."""

from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import svmkit

CLASSIFIERS = [svmkit.SVC, svmkit.NuSVC]
ESTIMATORS = [*CLASSIFIERS, svmkit.SVR, svmkit.NuSVR, svmkit.OneClassSVM]
KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def dense(matrix):
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def noisy(n=200, d=3, classes=2, noise=0.5, seed=0):
    """Rows, with labels that cut a noisy smooth function into equal parts, and that function."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    signal = X[:, 0] + 0.5 * np.sin(2 * X[:, -1]) + noise * rng.normal(size=n)
    return X, np.argsort(np.argsort(signal)) * classes // n, signal


def data_for(estimator, n=200, d=3, classes=2, **options):
    X, labels, signal = noisy(n, d, classes, **options)
    return X, labels if estimator in CLASSIFIERS else signal


def output(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def kernel_matrix(model, A, B, X, weights=None):
    """The model's kernel between A and B, after a fit on X."""
    A, B, X = dense(A), dense(B), dense(X)
    gamma = model.gamma
    if gamma == "scale":
        mean = np.average(X.mean(axis=1), weights=weights)
        spread = np.average(((X - mean) ** 2).mean(axis=1), weights=weights)
        gamma = 1 / (X.shape[1] * spread) if spread else 1
    elif gamma == "auto":
        gamma = 1 / X.shape[1]
    if model.kernel == "rbf":
        return np.exp(-gamma * cdist(A, B, "sqeuclidean"))
    if model.kernel == "linear":
        return A @ B.T
    inner = gamma * A @ B.T + model.coef0
    return inner**model.degree if model.kernel == "poly" else np.tanh(inner)


def machines(model, y):
    """Yield each machine's coefficients over all rows, and its targets: +1, -1 or 0 if unused."""
    coef, support = dense(model.dual_coef_), model.support_
    beta = np.zeros((len(coef), len(y)))
    beta[:, support] = coef
    if not hasattr(model, "classes_"):
        yield beta[0], np.ones(len(y))
        return
    member = [y == label for label in model.classes_]
    if len(member) == 2 or model.multi_class == "ovr":
        for line, own in zip(beta, member[-len(beta) :], strict=True):
            yield line, np.where(own, 1.0, -1.0)
        return
    for i, j in combinations(range(len(member)), 2):
        yield beta[j - 1] * member[i] + beta[i] * member[j], member[i] * 1.0 - member[j]


def violation(score, beta, lower, upper):
    slack = 1e-10 * np.abs(beta).max()
    rises, falls = beta < upper - slack, beta > lower + slack
    assert (beta <= upper + slack).all()
    assert (beta >= lower - slack).all()
    return max(0, score[rises].max(initial=-np.inf) - score[falls].min(initial=np.inf))


def kkt_gaps(model, X, y, weights=None, of_coef=False):
    """Return each machine's m - M, after asserting that its coefficients are feasible.

    With `of_coef`, a linear kernel's margins come from `coef_`, and not from the support vectors.
    """
    w = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    X = dense(X)
    if model.kernel == "linear" and not isinstance(model, svmkit.OneClassSVM):
        X = X - X.mean(axis=0)
    K = kernel_matrix(model, X, X[model.support_], X, w)
    if hasattr(model, "classes_"):
        w = w * model.class_weight_[model.classes_.searchsorted(y)]
    gaps = []
    for index, (beta, sign) in enumerate(machines(model, y)):
        fitted, box, total = K @ beta[model.support_], sign * w, np.abs(beta).sum()
        fitted = X @ dense(model.coef_)[index] if of_coef else fitted
        lower, upper = np.minimum(box, 0), np.maximum(box, 0)
        if isinstance(model, svmkit.OneClassSVM):
            np.testing.assert_allclose(total, model.nu * w.sum())
            gaps.append(violation(-fitted, beta, lower, upper))
            continue
        assert abs(beta.sum()) <= 1e-9 * total
        if isinstance(model, svmkit.SVC):
            gaps.append(violation(sign - fitted, beta, model.C * lower, model.C * upper))
        elif isinstance(model, svmkit.NuSVC):
            margin = model.nu * np.abs(box).sum() / total
            arrays = np.stack([-margin * fitted, margin * beta, lower, upper])
            gaps.append(max(violation(*arrays[:, sign == side]) for side in (1, -1)))
        else:
            box = model.C * w
            above = np.stack([y - fitted, np.maximum(beta, 0), 0 * box, box])
            below = np.stack([y - fitted, np.minimum(beta, 0), -box, 0 * box])
            if isinstance(model, svmkit.NuSVR):
                assert total <= model.nu * box.sum() * (1 + 1e-9)
                gaps.append(max(violation(*above), violation(*below)))
            else:
                above[0] -= model.epsilon
                below[0] += model.epsilon
                gaps.append(violation(*np.hstack([above, below])))
    return np.array(gaps)


def assert_optimal(model, X, y, weights=None):
    gaps = kkt_gaps(model, X, y, weights)
    assert model.fit_status_ == 0
    assert gaps.max() <= model.tol * 1.001
    return gaps
