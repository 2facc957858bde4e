"""Samples of any type: an array, a sparse matrix, a data frame or a sequence."""

import numpy as np
from scipy import sparse

from svmkit._typing import Collection, Indices, Matrix


def take(objects: Collection, samples: Indices | slice) -> Collection:
    """Return these samples of an array, sparse matrix, data frame or sequence, in its own form."""
    if hasattr(objects, "iloc"):
        return objects.iloc[samples]
    if hasattr(objects, "shape") or isinstance(samples, slice):
        return objects[samples]
    return [objects[index] for index in samples]


def count(objects: Collection) -> int:
    """Return the number of samples in anything that `take` accepts."""
    return objects.shape[0] if hasattr(objects, "shape") else len(objects)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def as_collection(X: Collection) -> Collection:
    """Return samples of any type in a form from which samples can be taken."""
    if hasattr(X, "shape") or isinstance(X, list | tuple):
        return X
    if hasattr(X, "__array__"):
        return np.asarray(X)
    if isinstance(X, str) or not hasattr(X, "__len__"):
        raise ValueError(f"X must be a sequence of samples, not a {type(X).__name__}.")
    return list(X)
