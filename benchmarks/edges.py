"""Inputs that the race lacks, beside sklearn.svm. Name the tables to run, or run them all."""

import warnings
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import sklearn.svm
from measure import best_seconds, print_header, print_row, run_tables
from sklearn.datasets import make_blobs
from workloads import documents, surface, tabular

import svmkit
from svmkit._gram.tiled import TiledGram


def compare(data: str, X: Any, y: np.ndarray, name: str = "SVC", **options: Any) -> None:
    def times(library: Any) -> list[float]:
        model = getattr(library, name)(**options)
        fit = best_seconds(partial(model.fit, X, y), 0.3)
        predict = model.predict_proba if options.get("probability") else model.predict
        return [fit, *(best_seconds(partial(predict, X[:n]), 0.1) for n in (1000, 1))]

    with warnings.catch_warnings(action="ignore"):
        ours, theirs = times(svmkit), times(sklearn.svm)
    cells = [f"{1000 * a:,.2f} ({b / a:.1f}x)" for a, b in zip(ours, theirs, strict=True)]
    print_row([f"`{getattr(svmkit, name)(**options)}`", data, *cells])


def header() -> None:
    print_header("model", "data", "fit ms", "predict ms", "one sample, ms")


def small() -> None:
    header()
    (X, y), several = tabular(100, 10), tabular(100, 10, 4)
    for kernel in ("rbf", "linear", "poly", "sigmoid"):
        compare("100 x 10", X, y, kernel=kernel)
    compare("float32", np.float32(X), y)
    compare("a data frame", pd.DataFrame(X, columns=list("abcdefghij")), y)
    compare("sparse text", *documents(100))
    for name in ("SVC", "NuSVC", "LinearSVC"):
        compare("4 classes", *several, name)
    compare("4 classes", *several, probability=True)
    for name in ("LinearSVC", "OneClassSVM"):
        compare("100 x 10", X, y, name)
    for name in ("SVR", "NuSVR", "LinearSVR"):
        compare("100 x 10", *surface(100), name)


def large() -> None:
    header()
    blobs = partial(make_blobs, n_features=10, random_state=0)
    compare("10,000 samples, 500 classes", *blobs(10_000, centers=500))
    compare("15,000 samples, 50 classes", *blobs(15_000, centers=50, cluster_std=3))
    compare(
        "3,000 samples, 100 classes", *blobs(3_000, centers=100, cluster_std=3), probability=True
    )
    for kernel in ("rbf", "linear"):
        compare("100,000 samples, far apart", *blobs(100_000, centers=2), kernel=kernel)
    compare("3,000 x 10", *tabular(3_000, 10), C=1e5)
    compare("4,000 x 100,000, sparse", *documents(4_000, words=100_000))
    compare("3,000 texts, 100 classes", *documents(3_000, 100), kernel="linear")
    compare("100,000 x 100,000, sparse", *documents(100_000, words=100_000), "LinearSVC")


def floor() -> None:
    """Kernel rows within a working set are not counted."""
    print_header("model", "data", "kernel values in products / (samples x support vectors)")
    rows = [(svmkit.SVC(), tabular(100_000, d)) for d in (10, 50)] + [
        (svmkit.SVR(), surface(100_000))
    ]
    for model, (X, y) in rows:
        with patch.object(
            TiledGram, "products", autospec=True, side_effect=TiledGram.products
        ) as spy:
            model.fit(X, y)
        values = sum(len(call.args[1]) * len(call.args[2]) for call in spy.call_args_list)
        print_row(
            [f"`{model}`", f"{len(X):,} x {X.shape[1]}", values / len(X) / len(model.support_)]
        )


if __name__ == "__main__":
    run_tables(small, large, floor)
