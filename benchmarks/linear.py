"""Race LinearSVC against multi-core LIBLINEAR, to the same primal objective, on all cores.

`pip install liblinear-multicore` adds the peer. Its time is that of its fastest solver and thread
count, at the loosest tolerance that comes within 1e-4 of svmkit's objective. Converting the data to
its format is not counted, but svmkit's input checks are.
"""

import argparse
import importlib
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from measure import best_seconds, in_own_process, print_header, print_row
from scipy import sparse
from workloads import Workload, documents, from_folder, tabular

import svmkit

BUILT_IN = {
    "text, 2 classes": Workload(partial(documents, 40_000, words=100_000), "LinearSVC", {}),
    "text, 20 classes": Workload(partial(documents, 10_000, 20), "LinearSVC", {}),
    "text, hinge": Workload(partial(documents, 10_000, 4), "LinearSVC", {"loss": "hinge"}),
    "tall": Workload(partial(tabular, 50_000, 50, 3), "LinearSVC", {}),
    "wide": Workload(partial(tabular, 10_000, 300, 8), "LinearSVC", {"C": 0.003}),
}
# LIBLINEAR's solvers for each loss, with the tolerance at which the search starts.
SOLVERS = {"squared_hinge": {2: 0.24, 1: 1.0}, "hinge": {3: 1.0}}
SAME_OBJECTIVE = 1e-4
HALVINGS = 16


def objective(model: Any, w: np.ndarray, positive: Any, X: Any, y: np.ndarray) -> float:
    """`w` has a row for each of the `positive` classes, with the intercept last."""
    z = X @ w[:, :-1].T + w[:, -1]
    slack = np.maximum(1 - np.where(y[:, None] == positive, z, -z), 0)
    return np.sum(w**2) / 2 + model.C * np.sum(slack ** (1 if model.loss == "hinge" else 2))


def ours(workload: Workload) -> tuple[float, float]:
    X, y = workload.load()
    model = svmkit.LinearSVC(**workload.params)
    seconds = best_seconds(partial(model.fit, X, y))
    w = np.column_stack([model.coef_, model.intercept_])
    return seconds, objective(model, w, model.classes_[-len(w) :], X, y)


def theirs(workload: Workload, goal: float) -> tuple[float, str]:
    """Return the least time, and the options that gave it."""
    peer = importlib.import_module("liblinear.liblinearutil")
    X, y = workload.load()
    model = svmkit.LinearSVC(**workload.params)
    problem = peer.problem(y.astype(float), sparse.csr_matrix(X))
    best = np.inf, "never as low"
    fits = []

    def train(options: str) -> None:
        fits[:] = [peer.train(problem, f"-q -B 1 -c {model.C} {options}")]

    def reached() -> float:
        labels = fits[0].get_labels()
        positive = labels[: 1 if len(labels) == 2 else None]
        w = np.ctypeslib.as_array(fits[0].w, (X.shape[1] + 1, len(positive))).T
        return objective(model, w, positive, X, y)

    for solver, loosest in SOLVERS[model.loss].items():
        for threads in (f" -m {joblib.cpu_count()}", ""):
            for tolerance in loosest / 2.0 ** np.arange(HALVINGS):
                options = f"-s {solver} -e {tolerance:.2g}{threads}"
                if best_seconds(partial(train, options), 0) > 1.2 * best[0]:
                    break
                if reached() <= goal:
                    best = min(best, (best_seconds(partial(train, options), 0.3), options))
                    break
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of .npz sets, in place of the built-in")
    parser.add_argument("--rows", type=int, default=25_000, help="the most rows of each .npz set")
    options = parser.parse_args()
    workloads = from_folder(options.data, options.rows) if options.data else BUILT_IN
    print_header("workload", "svmkit ms", "LIBLINEAR ms", "its options", "ratio")
    for name, workload in workloads.items():
        if not workload.estimator.endswith("SVC"):
            continue
        seconds, reached = in_own_process(ours, workload)
        peer, said = np.nan, "not installed"
        if find_spec("liblinear"):
            peer, said = in_own_process(theirs, workload, (1 + SAME_OBJECTIVE) * reached)
        print_row([name, 1000 * seconds, 1000 * peer, f"`{said}`", f"{peer / seconds:.1f}x"])


if __name__ == "__main__":
    main()
