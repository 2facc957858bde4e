"""How fits gain from threads, beside scikit-learn-intelex if it is installed.

Each time is that of one fit in a new process.
"""

import argparse
import importlib
import json
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from measure import best_seconds, in_own_process, print_header, print_row
from race import CONTENDERS
from workloads import Workload, documents, fashion_mnist, read_npz, tabular

BUILT_IN = {
    "Fashion-MNIST": Workload(fashion_mnist, "SVC", {"C": 10}),
    "30,000 x 400": Workload(partial(tabular, 30_000, 400), "SVC", {}),
    "30,000 texts, 20 classes": Workload(partial(documents, 30_000, 20), "SVC", {}),
}


def from_file(path: Path) -> Workload:
    with np.load(path) as file:
        params = json.loads(str(file["params"])) if "params" in file else {}
    return Workload(partial(read_npz, path), "SVC", params)


def seconds(contender: str, workload: Workload, n_jobs: int) -> float:
    module, dtype, extra = CONTENDERS[contender]
    estimator = getattr(importlib.import_module(module), workload.estimator)
    model = estimator(**workload.params, **extra, n_jobs=n_jobs)
    X, y = workload.load()
    return best_seconds(partial(model.fit, X.astype(dtype, copy=False), y), 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        help="scaled .npz sets as for race.py, with SVC's parameters as JSON in `params`",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 4, 16])
    parser.add_argument("--libraries", nargs="+", choices=["svmkit", "intelex"])
    options = parser.parse_args()
    workloads = {path.stem: from_file(path) for path in options.files} or BUILT_IN
    libraries = options.libraries or ["svmkit", "intelex"][: 1 + bool(find_spec("sklearnex"))]
    print_header("workload", "library", *(f"s on {n}" for n in options.threads))
    for name, workload in workloads.items():
        for library in libraries:
            times = [in_own_process(seconds, library, workload, n) for n in options.threads]
            print_row([name, library, *times])


if __name__ == "__main__":
    main()
