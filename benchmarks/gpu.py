"""device="cuda" beside the same fit on all cores. Needs CuPy, a GPU and Fashion-MNIST.

Each time is the shortest of the fits that start within five seconds, from a NumPy array.
"""

import argparse
from pathlib import Path

from measure import best_seconds, print_header, print_row
from workloads import FASHION_MNIST, fashion_mnist, tabular

from svmkit import SVC


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fashion", type=Path, default=FASHION_MNIST, help="its folder")
    folder = parser.parse_args().fashion
    workloads = [
        ("Fashion-MNIST, 60,000 x 784, 10 classes", 10, lambda: fashion_mnist(folder)),
        ("generated, 500,000 x 54, 2 classes", 1, lambda: tabular(500_000, 54)),
    ]
    print_header("data", "C", "device", "first fit, s", "fit, s", "objective", "KKT gap", "ratio")
    for name, C, load in workloads:
        X, y = load()
        seconds = {}
        for device in "cpu", "cuda":
            model = SVC(C=C, device=device)

            def fit(model=model, X=X, y=y):
                model.fit(X, y)

            first = best_seconds(fit, 0)
            seconds[device] = min(first, best_seconds(fit, 5)) if first < 15 else first
            answer = f"{model.dual_objective_.sum():.3f}", f"{model.kkt_gap_.max():.5f}"
            ratio = f"{seconds['cpu'] / seconds[device]:.1f}x"
            print_row([name, C, device, first, seconds[device], *answer, ratio])


if __name__ == "__main__":
    main()
