"""What is raced: generated and bundled data, or a folder of .npz files."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets
from sklearn.preprocessing import StandardScaler, normalize, scale

#: Where Debian's package dataset-fashion-mnist puts it.
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


class Workload(NamedTuple):
    load: Callable[[], tuple[Any, np.ndarray]]
    estimator: str
    params: dict[str, Any]


def tabular(n: int, d: int, classes: int = 2) -> tuple[Any, np.ndarray]:
    options = {"n_informative": min(d - 2, 15), "n_classes": classes, "flip_y": 0.05}
    X, y = datasets.make_classification(n, d, random_state=0, **options)
    return scale(X), y


def surface(n: int) -> tuple[Any, np.ndarray]:
    X, y = datasets.make_friedman1(n, noise=1, random_state=0)
    return scale(X), scale(y)


def documents(n: int, classes: int = 2, words: int = 30_000) -> tuple[Any, np.ndarray]:
    """Sixty words each, by Zipf's law; for one word in five, the class shifts the vocabulary."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=n)
    ranks = (words ** rng.random((n, 60))).astype(np.int32)
    ranks += 50 * y[:, None].astype(np.int32) * (rng.random((n, 60)) < 0.2)
    starts = np.arange(0, ranks.size + 1, 60, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(ranks.size), ranks.ravel() % words, starts), (n, words))
    X.sum_duplicates()
    X.data = np.log1p(X.data) * np.log(2 + X.indices)
    return normalize(X), y


def fashion_mnist(folder: Path = FASHION_MNIST) -> tuple[Any, np.ndarray]:
    """Zalando's 60,000 training images, standardised."""

    def read(name: str, header_bytes: int) -> np.ndarray:
        packed = (folder / f"train-{name}-ubyte.gz").read_bytes()
        return np.frombuffer(gzip.decompress(packed), np.uint8, offset=header_bytes)

    return scale(read("images-idx3", 16).reshape(-1, 784).astype(float)), read("labels-idx1", 8)


BUILT_IN = {
    "digits": Workload(partial(datasets.load_digits, return_X_y=True), "SVC", {"C": 10}),
    "binary 20,000 x 20": Workload(partial(tabular, 25_000, 20), "SVC", {}),
    "binary, C=100": Workload(partial(tabular, 12_500, 20), "SVC", {"C": 100}),
    "10 classes": Workload(partial(tabular, 15_000, 20, 10), "SVC", {}),
    "wide 6,000 x 500": Workload(partial(tabular, 7_500, 500), "SVC", {}),
    "sparse text": Workload(partial(documents, 6_250, 4), "SVC", {}),
    "linear kernel": Workload(partial(tabular, 15_000, 20), "SVC", {"kernel": "linear"}),
    "NuSVC": Workload(partial(tabular, 15_000, 20), "NuSVC", {"nu": 0.3}),
    "SVR": Workload(partial(surface, 15_000), "SVR", {}),
    "NuSVR": Workload(partial(surface, 10_000), "NuSVR", {}),
    "OneClassSVM": Workload(partial(tabular, 25_000, 20), "OneClassSVM", {"nu": 0.1}),
    "LinearSVC": Workload(partial(tabular, 250_000, 50, 3), "LinearSVC", {}),
    "LinearSVC, text": Workload(partial(documents, 50_000, 4), "LinearSVC", {}),
}


def read_npz(path: Path) -> tuple[Any, np.ndarray]:
    with np.load(path) as file:
        if "X" in file:
            return file["X"].astype(float), file["y"]
        parts = file["data"].astype(float), file["indices"], file["indptr"]
        return sparse.csr_matrix(parts, tuple(file["shape"])), file["y"]


def _read(path: Path, most_rows: int) -> tuple[Any, np.ndarray]:
    X, y = (values[:most_rows] for values in read_npz(path))
    X = normalize(X) if sparse.issparse(X) else StandardScaler().fit_transform(X)
    return X, y if _has_classes(y) else scale(y.astype(float))


def _has_classes(y: np.ndarray) -> bool:
    """Classes are numbered from 0, with none left out."""
    values = np.unique(y)
    return len(values) <= 100 and np.array_equal(values, np.arange(len(values)))


def from_folder(folder: Path, most_rows: int) -> dict[str, Workload]:
    """Each file has `y`, and either `X` or CSR's `data`, `indices`, `indptr` and `shape`."""
    workloads = {}
    for path in sorted(folder.glob("*.npz")):
        with np.load(path) as file:
            estimator = "SVC" if _has_classes(file["y"][:most_rows]) else "SVR"
        workloads[path.stem] = Workload(partial(_read, path, most_rows), estimator, {})
    return workloads
