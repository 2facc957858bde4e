"""A classifier's labels and weights, as numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from svmkit._typing import ClassWeight, Floats, Indices
from svmkit._validation import class_factors


class Labels(NamedTuple):
    classes: np.ndarray  # ascending
    codes: Indices  # each sample's index in `classes`
    class_weight: Floats
    sample_weight: Floats
    weights: Floats  # each sample's weight times its class's
    totals: Floats  # of `weights`, by class

    def weighted_by(self, weights: Floats) -> Labels:
        totals = np.bincount(self.codes, weights, len(self.classes)).astype(float)
        return self._replace(weights=weights, totals=totals)


def encode_labels(y: np.ndarray, class_weight: ClassWeight, sample_weight: Floats) -> Labels:
    """Return the labels, unless fewer than two classes have any weight."""
    if y.dtype.kind not in "biu":
        check_classification_targets(y)
    classes, codes = _encoded(y)
    factors = class_factors(class_weight, classes, codes, sample_weight)
    labels = Labels(classes, codes, factors, sample_weight, sample_weight, factors)
    labels = labels.weighted_by(sample_weight * factors[codes])
    if (found := np.count_nonzero(labels.totals)) < 2:
        cause = "y has" if len(classes) < 2 else "the samples with a weight above zero have"
        raise ValueError(f"A classifier needs at least two classes, but {cause} {found} class.")
    return labels


def _encoded(y: np.ndarray) -> tuple[np.ndarray, Indices]:
    """As `np.unique` with its inverse, in a third of the time for integers."""
    if y.dtype.kind not in "iu" or y.ndim != 1 or not len(y):
        return np.unique(y, return_inverse=True)
    ascending = np.sort(y)
    classes = np.concatenate([ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]])
    return classes, classes.searchsorted(y)
