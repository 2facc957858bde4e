"""Kernel objects, approximations, ridge and relevance vectors. Name the tables, or run them all."""

import importlib.util
from functools import partial
from typing import Any

import numpy as np
import sklearn.kernel_ridge
import sklearn.svm
from measure import (
    best_seconds,
    in_own_process,
    print_header,
    print_row,
    run_tables,
    seconds_and_megabytes,
)
from sklearn.datasets import make_moons
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import pairwise
from sklearn.pipeline import make_pipeline
from workloads import surface, tabular

from svmkit import RVC, RVR, SVC, SVR, ApproximateSVC, KernelRidge
from svmkit.kernels import RBF, Cosine, Laplacian, Linear, Polynomial

HELD_OUT = 10_000


def sinc(n: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.uniform(-10, 10, (n, 1))
    return X, np.sinc(X[:, 0] / np.pi) + rng.normal(0, 0.1, n)


def fit_and_score(model: Any, load: Any, n: int) -> list[Any]:
    """Return the seconds, megabytes, held-out score and number of vectors."""
    X, y = load(n + HELD_OUT)
    cost = seconds_and_megabytes(lambda: model.fit(X[:n], y[:n]))
    names = [name for name in ("support_", "relevance_", "components_") if hasattr(model, name)]
    vectors = f"{len(getattr(model, names[0])):,}" if names else ""
    return [*cost, f"{model.score(X[n:], y[n:]):.4f}", vectors]


def compare(data: str, load: Any, n: int, models: dict[str, Any]) -> None:
    for name, model in models.items():
        print_row([data, f"{n:,}", name, *in_own_process(fit_and_score, model, load, n)])


def comparison_header() -> None:
    print_header("data", "rows", "model", "fit s", "peak MB", "score", "vectors")


def kernels() -> None:
    print_header("4,000 x 4,000 block", "features", "ms", "its parts, ms", "scikit-learn, ms")
    rows = [
        (RBF(), [], pairwise.rbf_kernel),
        (Laplacian(), [], pairwise.laplacian_kernel),
        (Cosine(), [], pairwise.cosine_similarity),
        (RBF() + Linear(), [RBF(), Linear()], None),
        (RBF() * Polynomial() + 2 * Laplacian(), [RBF(), Polynomial(), Laplacian()], None),
    ]
    for d in (10, 200):
        halves = np.split(tabular(8_000, d)[0], 2)
        for kernel, parts, theirs in rows:
            groups = [kernel], parts, [theirs] if theirs else []
            times = (sum(best_seconds(partial(f, *halves)) for f in group) for group in groups)
            print_row([f"`{kernel}`", d, *(1000 * seconds or "" for seconds in times)])


def approximate() -> None:
    comparison_header()
    options = {"n_components": 1000, "random_state": 0}
    ours = {"`ApproximateSVC`": ApproximateSVC(**options)}
    others = {
        'the same, `"fourier"`': ApproximateSVC(method="fourier", **options),
        "`Nystroem`, `sklearn.svm.LinearSVC`": make_pipeline(
            Nystroem(**options), sklearn.svm.LinearSVC()
        ),
    }
    for d, sizes in (10, (30_000, 100_000, 300_000)), (50, (10_000, 30_000, 100_000)):
        for n in sizes:
            models = {"`SVC`": SVC(), **ours, **(others if (d, n) == (50, 100_000) else {})}
            compare(f"{d} features", partial(tabular, d=d), n, models)
    compare("50 features", partial(tabular, d=50), 1_000_000, ours)


def ridge() -> None:
    comparison_header()
    rbf = partial(KernelRidge, kernel="rbf", random_state=0)
    exact = {
        "scikit-learn's": sklearn.kernel_ridge.KernelRidge(kernel="rbf"),
        "`KernelRidge`": rbf(),
    }
    compare("10 features", surface, 8_000, exact)
    for n in (100_000, 1_000_000):
        compare("10 features", surface, n, {"1,000 components": rbf(n_components=1000)})


def relevance() -> None:
    comparison_header()
    regressors = {"`SVR`": SVR(gamma=0.1), "`RVR`": RVR(gamma=0.1)}
    classifiers = {"`SVC`": SVC(), "`RVC`": RVC()}
    if importlib.util.find_spec("fastrvm"):
        fastrvm = importlib.import_module("fastrvm")
        regressors["fastrvm"] = fastrvm.RVR(gamma=0.1, fit_intercept=True)
        classifiers["fastrvm"] = fastrvm.RVC(fit_intercept=True)
    for n in (500, 5_000):
        compare("noisy sinc", sinc, n, regressors)
        compare("two moons", partial(make_moons, noise=0.25, random_state=0), n, classifiers)
    compare("10 features", surface, 5_000, {"`SVR`": SVR(), "`RVR`": RVR()})


if __name__ == "__main__":
    run_tables(kernels, approximate, ridge, relevance)
