"""Platt scaling, which needs the margins of samples that the model has not seen."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._fit.sigmoid import fit_sigmoid
from svmkit._monitor import Status
from svmkit._threads import OutOfTime, Workers
from svmkit._typing import Floats, Indices, Mask

N_FOLDS = 5  # as in LIBSVM


class Solved(NamedTuple):
    """Some binary problems after their fit, with what calibration needs of them.

    Arrays by sample have shape (n_problems, width). Beyond a problem's own samples, y is zero.
    """

    problems: Indices
    samples: Indices
    y: Floats
    margins: Callable[[], Floats]
    #: Fits again without some samples. Returns margins that hold for those, and each status.
    without: Callable[[Mask], tuple[Floats, Indices]]
    side_by_side: int = 1  # folds


def assign_folds(members: list[Indices], n_samples: int, random: np.random.RandomState) -> Indices:
    """Deal each class's samples to the folds in turn, so that any set of classes is stratified."""
    folds = np.zeros(n_samples, np.intp)
    dealt = np.concatenate([random.permutation(samples) for samples in members])
    folds[dealt] = np.arange(len(dealt)) % N_FOLDS
    return folds


def calibrate(
    solved: Solved, status: Indices, folds: Indices, sample_weight: Floats, workers: Workers
) -> tuple[Floats, Indices]:
    """Return the sigmoids, of shape (2, n_problems), and how each problem's folds ended.

    `status` is how the problems themselves ended. Training margins must do where a fold cannot hold
    out a sample of each side, or where time has run out.
    """
    y = solved.y
    margins = solved.margins()
    fewest = np.minimum(np.count_nonzero(y > 0, axis=1), np.count_nonzero(y < 0, axis=1))
    has_folds = (fewest >= N_FOLDS) & (status != Status.TIME_LIMIT) & (status != Status.UNSOLVED)
    own_folds = np.where(has_folds[:, None] & (y != 0), folds[solved.samples], -1)

    def fit_fold(fold: int) -> Indices:
        held_out = own_folds == fold
        unseen, ending = solved.without(held_out)
        np.copyto(margins, unseen, where=held_out & (ending != Status.TIME_LIMIT)[:, None])
        return ending

    endings = [np.zeros_like(status)]
    try:
        if has_folds.any():
            endings = workers.map(fit_fold, range(N_FOLDS), solved.side_by_side, hand_over=True)
    except OutOfTime:
        endings = [np.full_like(status, Status.TIME_LIMIT)]
    is_known = np.isfinite(margins) & (y != 0)
    by_problem = zip(margins, y, sample_weight[solved.samples], is_known, strict=True)
    sigmoids = [fit_sigmoid(z[known], signs[known], w[known]) for z, signs, w, known in by_problem]
    return np.transpose(sigmoids), np.max(endings, axis=0) * has_folds
