"""Folds that depend on the data alone: not on its order, a seed, or weights in place of copies."""

from typing import NamedTuple

import numpy as np

from svmkit._bayes.candidates import Candidates
from svmkit._bayes.likelihoods import Bernoulli, Likelihood
from svmkit._plan import relevance as policy
from svmkit._typing import Floats, Indices, Mask

_ROUNDING = 1e-12  # relative, of a kernel value


class Folds(NamedTuple):
    held_out: list[Mask]  # empty if there are too few samples
    is_distinct: Mask  # one sample of each set of copies


def make_folds(candidates: Candidates, likelihood: Likelihood) -> Folds:
    """Deal the samples to the folds in the order of their targets, which stratifies them."""
    originals, keys = _originals_and_keys(candidates, likelihood)
    indices = np.arange(len(candidates))
    n_copies = np.bincount(originals)[originals]
    originals = np.where(n_copies > policy.MOST_COPIES, indices, originals)
    firsts, groups = np.unique(originals, return_inverse=True)
    y = likelihood.y[firsts]
    size = len(firsts)
    if isinstance(likelihood, Bernoulli):
        y = np.sign(np.bincount(groups, likelihood.sample_weight * likelihood.y))
        size = min(len(np.unique(groups[likelihood.y == sign])) for sign in (-1, 1))
    is_distinct = np.isin(indices, firsts)
    if size < policy.FEWEST_SAMPLES:
        return Folds([], is_distinct)
    folds = np.lexsort((keys[firsts], y)).argsort()[groups] % policy.N_FOLDS
    count = min(policy.folds_needed(size), len(firsts))
    # The middle fold goes first: it has neither the least nor the largest of each five targets.
    chosen = (np.arange(count) + policy.N_FOLDS // 2) % min(policy.N_FOLDS, len(firsts))
    return Folds([folds == fold for fold in chosen], is_distinct)


def _originals_and_keys(candidates: Candidates, likelihood: Likelihood) -> tuple[Indices, Floats]:
    """Return each sample's first copy, and a number to sort it by that owes nothing to its index.

    Copies are one point to the kernel. In a regression they have the same target too.
    """
    diagonal = candidates.diagonal()
    y = likelihood.y

    def survey(band: slice, kernel_rows: Floats) -> tuple[Indices, Floats]:
        own = diagonal[band, None]
        slack = _ROUNDING * np.abs(own)
        is_copy = (kernel_rows >= own - slack) & (kernel_rows <= own + slack)
        is_copy &= (diagonal >= own - slack) & (diagonal <= own + slack)
        if not isinstance(likelihood, Bernoulli):
            is_copy &= y == y[band, None]
        np.fill_diagonal(is_copy[:, band], True)
        return is_copy.argmax(axis=1), np.abs(kernel_rows) @ likelihood.sample_weight

    originals, keys = map(np.concatenate, zip(*candidates.scan(survey), strict=True))
    # Rounded, so that rounding errors do not order keys that are equal.
    return originals, np.round(keys / (keys.max() or 1), 9)
