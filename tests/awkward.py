"""Data as it really comes: badly scaled, ordered, rounded, repeated, and with wild values."""

import numpy as np
from truth import noisy

SCALES = [1, 1e-8, 1e-4, 1e4, 1e8, "mixed"]
ORDERS = ["shuffled", "by target", "by feature", "periodic"]
VALUES = ["plain", "quantised", "binary", "duplicates", "wild feature", "wild target", "offset"]


def awkward(n, d, classes, scale, order, values, seed):
    """Return rows, their labels, their regression targets, and a mask of those that are tame."""
    rng = np.random.default_rng(seed)
    X, labels, target = noisy(n, d, classes, seed=seed)
    is_tame = np.ones(n, bool)
    if values == "quantised":
        X, target = X.round(), target.round()
    elif values == "binary":
        X = (X > 0.8) * 1.0
    elif values == "duplicates":
        X = X[labels.argsort(kind="stable")][labels.argsort().argsort() // 40 * 40]
    elif values == "wild feature":
        X[3, 0], is_tame[3] = 1e6, False
    elif values == "wild target":
        target[3], is_tame[3] = 1e15, False
    elif values == "offset":
        X = X + 100
    X = X * (10.0 ** rng.integers(-4, 5, d) if scale == "mixed" else scale)
    rows = np.arange(n)
    if order == "by target":
        rows = target.argsort()
    elif order == "by feature":
        rows = X[:, 0].argsort()
    elif order == "periodic":
        period = int(rng.choice([2, 4, 8, 50]))
        rows = target.argsort()[np.argsort(np.arange(n) % -(-n // period), kind="stable")]
    return X[rows], labels[rows], target[rows], is_tame[rows]
