"""What each option buys, and how fits scale. Name the tables to run, or run them all."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.svm
from joblib.externals.loky import get_reusable_executor
from measure import (
    best_seconds,
    in_own_process,
    print_header,
    print_row,
    run_tables,
    seconds_and_megabytes,
)
from sklearn.datasets import make_blobs
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV
from workloads import documents, tabular

from svmkit import SVC, SVCCV, LinearSVC, OnlineSVC

GRID = {"C": [0.1, 1, 10, 100, 1000], "gamma": [0.001, 0.004, 0.016, 0.064, 0.25]}


def tall(n: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, 50), np.float32)
    return X, X @ rng.standard_normal(50, np.float32) + 3 * rng.standard_normal(n) > 0


def fit(model: Any, load: Callable[[], Any]) -> tuple[float, float]:
    warnings.simplefilter("ignore")
    X, y = load()
    cost = seconds_and_megabytes(lambda: model.fit(X, y))
    get_reusable_executor(reuse=True).shutdown()  # idle joblib workers would keep us for minutes
    return cost


def predict(model: Any, load: Callable[[], Any]) -> tuple[float, float]:
    X, y = load()
    model.fit(X, y)
    return best_seconds(lambda: model.predict(X)), 0


def options() -> None:
    print_header("what", "data", "with, s", "without, s")
    narrow, wide = partial(tabular, 20_000, 20), partial(tabular, 8_000, 500)
    many = partial(make_blobs, 5_000, 10, centers=100, cluster_std=3, random_state=0)
    rows = [
        ("shrinking", "20,000 x 20, C=10", fit, SVC(C=10), SVC(C=10, shrinking=False), narrow),
        (
            "kernel cache (1000 MB or 1)",
            "8,000 x 500, C=10",
            fit,
            SVC(C=10),
            SVC(C=10, cache_size=1),
            wide,
        ),
        ("second thread", "20,000 x 20", fit, SVC(n_jobs=2), SVC(n_jobs=1), narrow),
        (
            "second thread",
            "100,000 x 50",
            fit,
            SVC(n_jobs=2),
            SVC(n_jobs=1),
            partial(tabular, 100_000, 50),
        ),
        ("probability=True", "20,000 x 20", fit, SVC(probability=True), SVC(), narrow),
        ("predict by DAG", "5,000 x 10, 100 classes", predict, SVC(multi_class="dag"), SVC(), many),
        (
            "SVCCV (or GridSearchCV on sklearn.svm)",
            "3,000 x 50, 25 cells",
            fit,
            SVCCV(Cs=GRID["C"], gammas=GRID["gamma"]),
            GridSearchCV(sklearn.svm.SVC(), GRID, n_jobs=-1),
            partial(tabular, 3_000, 50),
        ),
        (
            "OnlineSVC (or SGDClassifier)",
            "200,000 x 50, 5 epochs",
            fit,
            OnlineSVC(max_iter=5),
            SGDClassifier(max_iter=5, tol=None),
            partial(tabular, 200_000, 50),
        ),
    ]
    for what, data, timed, *models, load in rows:
        print_row([what, data, *(in_own_process(timed, model, load)[0] for model in models)])


def scaling() -> None:
    print_header("model", "data", "samples", "fit s", "peak MB beyond the input")
    rows = [
        (SVC(), "20 features", partial(tabular, d=20), (20_000, 200_000)),
        (SVC(), "500 features", partial(tabular, d=500), (3_000, 30_000)),
        (SVC(kernel="linear"), "50 features, float32", tall, (100_000, 1_000_000)),
        (LinearSVC(), "50 features, float32", tall, (500_000, 5_000_000)),
        (LinearSVC(loss="hinge"), "50 features, float32", tall, (500_000, 5_000_000)),
        (LinearSVC(), "sparse text", documents, (100_000, 1_000_000)),
    ]
    for model, data, load, sizes in rows:
        for n in sizes:
            print_row([f"`{model}`", data, f"{n:,}", *in_own_process(fit, model, partial(load, n))])


if __name__ == "__main__":
    run_tables(options, scaling)
