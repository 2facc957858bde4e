"""Stand-ins for the binary models that a fit had no time for: the nearest class mean decides."""

import math

import numpy as np

from svmkit._fit.problems import ClassProblems
from svmkit._gram.base import Gram
from svmkit._model.packed import pairs, row_against
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices

_CYCLES = 1e7  # for the kernel values, unless one sample of each class needs more
_MOST_PER_CLASS = 32  # samples, whose mean is near enough


def fill_in(
    coef: Floats, intercept: Floats, gram: Gram, problems: ClassProblems, missing: Indices
) -> None:
    """Give each missing model the plane half-way between its two sides' means in feature space.

    A few samples stand for each class. The means get margins of +1 and -1.
    """
    scheme = problems.scheme
    members = problems.members
    k = len(members)
    size = int(np.clip(math.sqrt(_CYCLES / gram.costs.cycles) / k, 1, _MOST_PER_CLASS))
    samples = [own[scattered(len(own), size)] for own in members]
    products = _products_of_means(gram, samples)
    norms = products.diagonal()
    if scheme.is_pairwise:
        first, last = (side[missing] for side in pairs(k)[:: -1 if k == 2 else 1])
        own = norms[first]
        other = norms[last]
        cross = products[first, last]
    else:
        sums = products.sum(axis=1)[missing]
        others = scheme.present.sum() - 1
        own = norms[missing]
        other = (products.sum() - 2 * sums + own) / others**2
        cross = (sums - own) / others
    distance = own + other - 2 * cross
    scale = np.divide(2, distance, out=np.zeros(len(missing)), where=distance > 0)
    intercept[missing] = scale * (other - own) / 2
    # Each row's coefficient for each class's mean.
    of_means = np.full((len(coef), k), np.nan)
    if scheme.is_pairwise:
        of_means[row_against(first, last), first] = scale
        of_means[row_against(last, first), last] = -scale
    else:
        of_means[missing] = -scale[:, None] / others
        of_means[missing, missing] = scale
    for column, own_samples, chosen in zip(of_means.T, members, samples, strict=True):
        rows = np.flatnonzero(~np.isnan(column))[:, None]
        coef[rows, own_samples] = 0  # an unfinished batch may have left its attempt
        coef[rows, chosen] = column[rows] / max(len(chosen), 1)


def _products_of_means(gram: Gram, samples: list[Indices]) -> Floats:
    """Return the classes' means' inner products, which are zero for a class without samples."""
    sizes = np.array([len(chosen) for chosen in samples])
    present = np.flatnonzero(sizes)
    starts = (sizes.cumsum() - sizes)[present]
    block = gram.square(np.concatenate(samples), float32=False)
    sums = np.add.reduceat(np.add.reduceat(block, starts, axis=0), starts, axis=1)
    products = np.zeros((len(samples), len(samples)))
    products[np.ix_(present, present)] = sums / np.outer(sizes[present], sizes[present])
    return products
