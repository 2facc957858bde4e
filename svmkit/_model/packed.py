"""The order of the pairs of classes, and how their coefficients are packed, as in LIBSVM.

Pairs run (0, 1), (0, 2), ..., (1, 2), ... A support vector takes part only in the k - 1 pairs of
its own class. So vectors are sorted by class, and the coefficients have shape (k - 1, n_vectors),
which grows with k and not with its square. All functions take numbers or arrays of any shape.
"""

from functools import lru_cache

import numpy as np

from svmkit._typing import Indices


def n_pairs(n_classes: int) -> int:
    return n_classes * (n_classes - 1) // 2


@lru_cache(4)
def pairs(n_classes: int) -> tuple[Indices, Indices]:
    """Return each pair's first class, and its last."""
    first, last = np.triu_indices(n_classes, 1)
    return first, last


def pair_index(one: Indices | int, other: Indices | int, n_classes: int) -> Indices:
    """Return the pair of two different classes, which may come in either order."""
    first = np.minimum(one, other)
    return first * (2 * n_classes - first - 3) // 2 + np.maximum(one, other) - 1


def row_against(own: Indices | int, other: Indices | int) -> Indices:
    """Return the row in which a vector of class `own` has its coefficient against `other`."""
    return np.subtract(other, np.greater(other, own))


def opponents(own: Indices, n_classes: int) -> Indices:
    """Return the class that each coefficient is against, for vectors of the classes `own`.

    The result has shape (n_classes - 1, n_vectors).
    """
    return opponent(np.arange(n_classes - 1)[:, None], own)


def opponent(row: Indices, own: Indices) -> Indices:
    """Return the class that a vector of class `own` has its coefficient against in this row."""
    return row + (row >= own)


def owners(n_support: Indices) -> Indices:
    """Return the pair that each packed coefficient belongs to, given each class's vectors."""
    k = len(n_support)
    own = np.repeat(np.arange(k), n_support)
    return pair_index(own, opponents(own, k), k)


@lru_cache(4)
def lookup(n_classes: int) -> tuple[Indices, Indices, Indices]:
    """Return the above as three tables by class, for compiled loops over classes first < last.

    The pair is `offset[first] + last`. The first class has its coefficients in the row
    `against_later[last]`, and the last class in `against_earlier[first]`.
    """
    classes = np.arange(n_classes)
    offset = pair_index(classes, n_classes, n_classes) - n_classes
    return offset, row_against(-1, classes), row_against(n_classes, classes)
