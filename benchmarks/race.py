"""Race svmkit against sklearn.svm, and against scikit-learn-intelex if it is installed.

Each contender has its own process and all cores. A fifth of the rows is held back for predict.
"""

import argparse
import importlib
import warnings
from fnmatch import fnmatch
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from measure import best_seconds, in_own_process, print_header, print_row, seconds_and_megabytes
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels
from workloads import BUILT_IN, Workload, from_folder

# Module, input type and extra parameters. intelex is fastest on float32, with a large cache.
CONTENDERS = {
    "sklearn": ("sklearn.svm", np.float64, {}),
    "intelex": ("sklearnex.svm", np.float32, {"cache_size": 2000}),
    "svmkit": ("svmkit", np.float64, {}),
}


class Result(NamedTuple):
    fit: float
    predict: float
    megabytes: float
    objective: float
    score: float


def objective(model: Any, X: Any, y: np.ndarray) -> float:
    """Recompute, from public attributes, what the fit minimised; summed over its machines."""
    kind = type(model).__name__
    if kind == "LinearSVC":
        z = model.decision_function(X).reshape(len(y), -1)
        slack = np.maximum(1 - np.where(y[:, None] == model.classes_[-z.shape[1] :], z, -z), 0)
        return (np.sum(model.coef_**2) + np.sum(model.intercept_**2)) / 2 + model.C * np.sum(
            slack**2
        )
    coef, support = (
        sparse.csr_array(model.dual_coef_, dtype=float).toarray(),
        np.ravel(model.support_).astype(int),
    )
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    kernel = {"metric": model.kernel, "gamma": 1 / (X.shape[1] * variance), "filter_params": True}
    machines = [(coef[0], support)]
    if len(coef) > 1:
        own = [y[support] == label for label in model.classes_]
        machines = [
            (np.r_[coef[j - 1, own[i]], coef[i, own[j]]], np.r_[support[own[i]], support[own[j]]])
            for i, j in combinations(range(len(own)), 2)
        ]
    total = 0.0
    for beta, rows in machines:
        for part in np.array_split(np.arange(len(rows)), len(rows) // 1000 + 1):
            total += beta[part] @ pairwise_kernels(X[rows[part]], X[rows], **kernel) @ beta / 2
        if kind == "SVC":
            total -= np.abs(beta).sum()
        elif kind.endswith("SVR"):
            total += getattr(model, "epsilon", 0) * np.abs(beta).sum() - y[rows] @ beta
    return total


def run(contender: str, workload: Workload) -> Result | None:
    warnings.simplefilter("ignore")
    module, dtype, extra = CONTENDERS[contender]
    estimator = getattr(importlib.import_module(module), workload.estimator, None)
    if estimator is None:
        return None
    X, y = workload.load()
    cut, given = len(y) * 4 // 5, X.astype(dtype)
    train, test, model = given[:cut], given[cut:], estimator(**workload.params, **extra)
    fit, megabytes = seconds_and_megabytes(lambda: model.fit(train, y[:cut]))
    predict = best_seconds(lambda: model.predict(test), 0.3)
    score = (
        model.score(test, y[cut:]) if hasattr(model, "score") else np.mean(model.predict(test) == 1)
    )
    return Result(fit, predict, megabytes, objective(model, X[:cut], y[:cut]), float(score))


def draw(ratios: dict[str, tuple[float, float]], path: Path) -> None:
    import matplotlib.pyplot as plt

    names = sorted(ratios, key=ratios.get)
    figure, ax = plt.subplots(figsize=(7, 1.2 + 0.36 * len(names)), layout="constrained")
    for column, (label, shift) in enumerate((("fit", 0.2), ("predict", -0.2))):
        lengths = [ratios[name][column] for name in names]
        bars = ax.barh(np.arange(len(names)) + shift, lengths, 0.4, label=label)
        ax.bar_label(bars, fmt="%.1f", padding=2, size="x-small")
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlabel="times as fast as the fastest peer", xmargin=0.1)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="workload names; * matches")
    parser.add_argument("--data", type=Path, help="a folder of .npz sets, in place of the built-in")
    parser.add_argument("--rows", type=int, default=25_000, help="the most rows of each .npz set")
    parser.add_argument("--chart", type=Path, default=Path("race.png"))
    parser.add_argument("--peers", nargs="+", choices=["sklearn", "intelex"], help="default: all")
    options = parser.parse_args()
    workloads = from_folder(options.data, options.rows) if options.data else BUILT_IN
    chosen = [name for name in workloads if any(fnmatch(name, p) for p in options.patterns)]
    if not chosen:
        parser.error(f"no workload matches; there are: {', '.join(workloads) or 'none'}")
    contenders = [name for name in CONTENDERS if name != "intelex" or find_spec("sklearnex")]
    contenders = [*options.peers, "svmkit"] if options.peers else contenders
    print_header("workload", "library", "fit s", "predict s", "peak MB", "objective", "score")
    ratios = {}
    for name in chosen:
        results = {c: r for c in contenders if (r := in_own_process(run, c, workloads[name]))}
        for contender, result in results.items():
            print_row(
                [name, contender, *result[:3], f"{result.objective:.7g}", f"{result.score:.4f}"]
            )
        ours = results.pop("svmkit")
        ratios[name] = tuple(min(r[i] for r in results.values()) / ours[i] for i in (0, 1))
    fit, predict = np.exp(np.log(list(ratios.values())).mean(axis=0))
    print(f"\nGeometric mean against the fastest peer: fit {fit:.1f}x, predict {predict:.1f}x")
    draw(ratios, options.chart)


if __name__ == "__main__":
    main()
