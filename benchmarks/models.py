"""The further models beside what a user would do instead. Name the tables, or run them all.

Scores are on 10,000 further samples.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.svm
from measure import best_seconds, print_header, print_row, run_tables
from sklearn import kernel_ridge
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.feature_selection import RFE
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeCV
from sklearn.metrics import d2_pinball_score, log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from workloads import surface, tabular

import svmkit
from svmkit.kernels import RBF

HELD_OUT = 10_000
SIZES = 1000, 100_000


def accuracy(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    return model.score(X, y)


def compare(
    load: Callable[[int], Any],
    models: dict[str, Any],
    score: Callable[..., float] = accuracy,
    sizes: tuple[int, ...] = SIZES,
) -> None:
    for n in sizes:
        X, y = load(n + HELD_OUT)
        for name, model in models.items():
            seconds = best_seconds(partial(model.fit, X[:n], y[:n]), 2)
            print_row([f"{n:,}", name, seconds, f"{score(model, X[n:], y[n:]):.4f}"])


def linear() -> None:
    print_header("samples", "on 100 features", "fit s", "accuracy, or log loss")
    load = partial(tabular, d=100)
    models = {
        '`penalty="support_features"`': svmkit.LinearSVC("support_features", C=0.01),
        '`penalty="relevance_features"`': svmkit.LinearSVC(
            "relevance_features", C=0.01, selectivity=1000
        ),
        "scikit-learn's L1": sklearn.svm.LinearSVC("l1", C=0.01),
        "scikit-learn's `RFE`": RFE(
            sklearn.svm.LinearSVC(C=0.01), n_features_to_select=15, step=10
        ),
    }
    compare(load, models)
    models = {
        "`LinearSVC(probability=True)`": svmkit.LinearSVC(probability=True, random_state=0),
        "`CalibratedClassifierCV`": CalibratedClassifierCV(
            sklearn.svm.LinearSVC(), ensemble=False, n_jobs=-1
        ),
    }
    compare(load, models, lambda model, X, y: log_loss(y, model.predict_proba(X)))


def kernel_weights() -> None:
    print_header("samples", "ten RBF kernels, each on one feature", "fit s", "R²")
    kernels = [RBF(0.5, columns=[column]) for column in range(10)]
    models = {
        "`MultipleKernelSVR(norm=1)`": svmkit.MultipleKernelSVR(kernels, 1, epsilon=0.5),
        "`MultipleKernelSVR(norm=2)`": svmkit.MultipleKernelSVR(kernels, 2, epsilon=0.5),
        "`SVR` on their sum": svmkit.SVR(kernel=sum(kernels), epsilon=0.5),
    }
    compare(surface, models, sizes=(1000, 10_000, 100_000))


def quantiles() -> None:
    print_header("samples", "the 0.9 quantile", "fit s", "D²")
    models = {
        "`QuantileSVR`": svmkit.QuantileSVR(quantile=0.9),
        "scikit-learn's boosted trees": HistGradientBoostingRegressor("quantile", quantile=0.9),
    }
    compare(surface, models, lambda model, X, y: d2_pinball_score(y, model.predict(X), alpha=0.9))


def false_alarms() -> None:
    print_header("samples", "`nu=0.01, gamma=0.3`", "fit s", "share flagged")
    options = {"nu": 0.01, "gamma": 0.3}
    models = {
        "`false_alarm_rate=0.01`": svmkit.OneClassSVM(false_alarm_rate=0.01, **options),
        "without it": svmkit.OneClassSVM(**options),
        "scikit-learn's": sklearn.svm.OneClassSVM(**options),
    }
    compare(partial(tabular, d=10), models, lambda model, X, _: np.mean(model.predict(X) < 0))


def ridge() -> None:
    print_header("samples", "17 alphas x 6 gammas", "fit s", "R²")
    alphas = np.logspace(-6, 2, 17)
    gammas = np.logspace(-2.5, 0, 6)
    grid = {"alpha": alphas, "gamma": gammas}
    models = {
        "`KernelRidgeCV`": svmkit.KernelRidgeCV(),
        "`GridSearchCV`": GridSearchCV(kernel_ridge.KernelRidge(kernel="rbf"), grid, n_jobs=-1),
    }
    compare(surface, models, sizes=SIZES[:1])
    mapped = make_pipeline(Nystroem(n_components=500, random_state=0), RidgeCV(alphas))
    models = {
        "`KernelRidgeCV(n_components=500)`": svmkit.KernelRidgeCV(n_components=500, random_state=0),
        "`Nystroem`, `RidgeCV`, one split": GridSearchCV(
            mapped,
            {"nystroem__gamma": gammas},
            cv=[(np.arange(80_000), np.arange(80_000, 100_000))],
        ),
    }
    compare(surface, models, sizes=SIZES[1:])


def compression() -> None:
    names = "samples", "model", "vectors", "fit s", "compress s", "predict ms", "score"
    print_header(*names)
    for n in SIZES:
        for name, model, load in [
            ("`SVC`", svmkit.SVC(), partial(tabular, d=10)),
            ("`SVC`, 10 classes", svmkit.SVC(), partial(tabular, d=10, classes=10)),
            ("`SVR`", svmkit.SVR(), surface),
        ]:
            X, y = load(n + HELD_OUT)
            fit = best_seconds(partial(model.fit, X[:n], y[:n]), 0.5)
            n_vectors = len(model.support_) // (4 if n == SIZES[0] else 20)
            compress = partial(svmkit.compress, model, X[:n], n_vectors=n_vectors)
            both = model, compress()
            vectors = (f"{len(own.support_):,}" for own in both)
            times = (f"{1000 * best_seconds(partial(own.predict, X[n:]), 0.3):.1f}" for own in both)
            scores = (f"{own.score(X[n:], y[n:]):.4f}" for own in both)
            vectors, times, scores = map(" to ".join, (vectors, times, scores))
            print_row([f"{n:,}", name, vectors, fit, best_seconds(compress, 0.5), times, scores])


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    run_tables(linear, kernel_weights, quantiles, false_alarms, ridge, compression)
