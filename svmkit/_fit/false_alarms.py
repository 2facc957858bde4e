"""A one-class model's threshold, from the scores of samples that the model has not seen.

The training samples' own scores are too high: each support vector is similar to itself. But a
fold's model has scores of its own, and where they vary little, no common factor makes them the
whole model's. So the two are matched by their quantiles on samples that both have seen.
"""

import math

import numpy as np

from svmkit._fit.formulations import Formulation
from svmkit._fit.problems import Targets
from svmkit._fit.progress import Progress
from svmkit._fit.svm import Duals, KernelMatrix, solve_svm
from svmkit._monitor import Status
from svmkit._plan.dual import Settings
from svmkit._sampling import scattered
from svmkit._threads import OutOfTime, abandoned_when
from svmkit._typing import Floats, Indices

# A fold's model has seen fewer samples than the whole one, which makes the threshold cautious. With
# five folds, some kernels flag only a quarter of the rate.
_N_FOLDS = 10
_MATCHED_SAMPLES = 3000  # whose quantiles are smooth enough
# A share of the threshold that is above rounding, so that scores which tie with it are inside.
_CLEAR_OF_TIES = 1e-9


def check_enough_samples(rate: float, n_samples: int) -> None:
    """A fresh sample has the lowest score of all with a probability of 1 / (n_samples + 1)."""
    if n_samples < (least := max(_N_FOLDS, math.ceil(1 / rate - 1 - 1e-9))):
        raise ValueError(
            f"false_alarm_rate={rate:g} needs at least {least:,} samples with weight, but X has "
            f"n_samples={n_samples}. Raise the rate, or add samples."
        )


def _on_scale_of(whole: Floats, seen: Floats, scores: Floats) -> Floats:
    """Return a fold's `scores` as the whole model's, given both models' of the same samples."""
    whole = np.sort(whole)
    seen = np.sort(seen)
    is_positive = whole[0] > 0 and seen[0] > 0
    below = scores * (whole[0] / seen[0]) if is_positive else scores + (whole[0] - seen[0])
    return np.where(scores < seen[0], below, np.interp(scores, seen, whole))


def held_out_threshold(
    rate: float,
    matrix: KernelMatrix,
    formulation: Formulation,
    problems: Targets,
    settings: Settings,
    progress: Progress,
    duals: Duals,
) -> float | None:
    """Return the score that a share `rate` of fresh samples are below, or None if time ran out.

    How the folds ended is added to the report of `duals`.
    """
    weights = problems.weights
    samples = problems.samples
    dealt = np.random.RandomState(0).permutation(samples)
    matched = samples[scattered(len(samples), _MATCHED_SAMPLES)]
    status = duals.report.status
    scores = np.zeros(len(weights))
    settings = settings._replace(reports_gap=False)

    def scores_of(model: Duals, targets: Indices) -> Floats:
        (coef,) = model.coef
        support = np.flatnonzero(coef)
        return matrix.gram.product(targets, support, coef[support], float32=False)

    def scores_without(held_out: Indices, whole: Floats) -> Floats:
        rest = weights.copy()
        rest[held_out] = 0
        fold = Targets(problems.y, rest)
        own = solve_svm(matrix, formulation, fold, settings, progress.quiet(), duals.coef)
        if own.report.status[0] == Status.TIME_LIMIT:
            raise OutOfTime
        status[:] = status[0] or own.report.status[0]
        is_seen = rest[matched] > 0
        seen = scores_of(own, matched[is_seen])
        return _on_scale_of(whole[is_seen], seen, scores_of(own, held_out))

    try:
        with abandoned_when(progress.is_overdue):
            whole = scores_of(duals, matched)
            for fold in range(_N_FOLDS):
                held_out = np.sort(dealt[fold::_N_FOLDS])
                scores[held_out] = scores_without(held_out, whole)
                progress.advance(0, f"fold {fold + 1} of {_N_FOLDS} for the threshold")
    except OutOfTime:
        status[:] = Status.TIME_LIMIT
        return None
    order = samples[np.argsort(scores[samples])]
    shares = weights[order].cumsum() / (weights.sum() + weights[samples].mean())
    threshold = scores[order[max(0, int(shares.searchsorted(rate + 1e-12, "right")) - 1)]]
    return float(threshold - max(_CLEAR_OF_TIES * abs(threshold), np.finfo(float).tiny))
