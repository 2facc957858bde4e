"""Stand-ins for the machines that a fit had no time for: the nearest class mean decides."""

from __future__ import annotations

import math

import numpy as np

from svmkit._fit.trained import Trained
from svmkit._gram.base import Gram
from svmkit._model.schemes import Scheme, pairs
from svmkit._monitor import Status
from svmkit._sampling import scattered
from svmkit._typing import Floats, Indices

_CYCLES = 1e7  # for the kernel values, unless one sample of each class needs more
_MOST_PER_CLASS = 32


def fill_in(trained: Trained, gram: Gram, scheme: Scheme, members: list[Indices]) -> None:
    """Give each missing machine the plane half-way between its two sides' means in feature space.

    A few samples stand for each class. The means get margins of +1 and -1.
    """
    k = len(members)
    missing = np.flatnonzero(~trained.is_done)
    size = int(np.clip(math.sqrt(_CYCLES / gram.cost) / k, 1, _MOST_PER_CLASS))
    samples = [own[scattered(len(own), size)] for own in members]
    products = _products_of_means(gram, samples)
    norms = products.diagonal()
    if scheme.is_pairwise:
        first, last = (side[missing] for side in pairs(k)[:: -1 if k == 2 else 1])
        own = norms[first]
        other = norms[last]
        cross = products[first, last]
        balance = scheme.present[first] * 1.0 - scheme.present[last]
        is_real = scheme.present[first] & scheme.present[last]
    else:
        sums = products.sum(axis=1)[missing]
        others = scheme.present.sum() - 1
        own = norms[missing]
        is_real = scheme.present[missing]
        balance = -np.ones(len(missing))
        other = (products.sum() - 2 * sums + own) / others**2
        cross = (sums - own) / others
    distance = own + other - 2 * cross
    scale = np.divide(2, distance, out=np.zeros(len(missing)), where=is_real & (distance > 0))
    trained.intercept[missing] = np.where(is_real, scale * (other - own) / 2, balance)
    trained.gap[missing] = np.inf
    trained.objective[missing] = np.nan
    trained.sigmoid[0, missing] = -1
    trained.status[missing] = Status.TIME_LIMIT
    # Each line's coefficient for each class's mean.
    of_means = np.full((len(trained.coef), k), np.nan)
    if scheme.is_pairwise:
        of_means[last - (last > first), first] = scale
        of_means[first - (first > last), last] = -scale
    else:
        of_means[missing] = -scale[:, None] / others
        of_means[missing, missing] = scale
    for column, own_rows, chosen in zip(of_means.T, members, samples, strict=True):
        lines = np.flatnonzero(~np.isnan(column))[:, None]
        trained.coef[lines, own_rows] = 0  # an unfinished batch may have left its attempt
        trained.coef[lines, chosen] = column[lines] / max(len(chosen), 1)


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
