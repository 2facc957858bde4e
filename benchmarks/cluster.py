"""An exact fit on a local Dask cluster, beside the same fit in one process."""

import argparse
import time

import dask.array as da
from distributed import Client, LocalCluster
from measure import print_header, print_row
from workloads import tabular

import svmkit.dask


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--workers", type=int, nargs="*", default=[2, 1])
    arguments = parser.parse_args()
    X, y = tabular(arguments.rows, arguments.features)
    print_header("fit", "s", "objective", "rounds", "MB per round", "driver's share")
    began, model = time.perf_counter(), svmkit.SVC(n_jobs=2).fit(X, y)
    objective = f"{model.dual_objective_[0]:.3f}"
    print_row(["local, 2 threads", time.perf_counter() - began, objective, "", "", ""])
    for n_workers in arguments.workers:
        options = {"n_workers": n_workers, "threads_per_worker": 1, "dashboard_address": None}
        with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
            blocks = [X[first : first + 10_000] for first in range(0, len(X), 10_000)]
            chunks = zip(client.scatter(blocks), blocks, strict=True)
            rows = da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in chunks])
            svmkit.dask.SVC().fit(X[:500], y[:500])  # the workers import svmkit
            model = svmkit.dask.SVC(n_jobs=1).fit(rows, y)
        rounds, size, waited, seconds = model.traffic_.values()
        name, objective = f"{n_workers} x 1 thread", f"{model.dual_objective_[0]:.3f}"
        share = f"{1 - waited / seconds:.0%}"
        print_row([name, seconds, objective, rounds, size / rounds / 1e6, share])


if __name__ == "__main__":
    main()
