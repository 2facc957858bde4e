"""Kernel ridge regression, and its exact leave-one-out error.

`alphas` has a line for each candidate, and a column for each target or one for all. With weights,
rows are scaled by their roots, and leaving a row out leaves out its whole weight.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from svmkit._gram.base import Gram
from svmkit._gram.design import Design
from svmkit._gram.mapped import MappedFeatures
from svmkit._threads import Workers
from svmkit._training.limits import check_memory
from svmkit._typing import Floats, Indices

_ROUNDOFF = np.finfo(float).eps
_FACTORS_PER_EIGENSYSTEM = 10  # Cholesky factors, with their inverses, that cost as much


class Ridge(NamedTuple):
    coef: Floats  # a column for each target
    best: int  # of the candidates
    errors: Floats | None  # their weighted mean squared leave-one-out errors, if there are several
    is_singular: bool = False


def exact(gram: Gram, rows: Indices, y: Floats, weights: Floats, alphas: Floats) -> Ridge:
    """Solve (K + alpha / weight) coef = y on these rows."""
    n, root, workers = len(rows), np.sqrt(weights), gram.workers
    scaled = y * root[:, None]

    def matrix(copies: int) -> Floats:
        remedy = "Set n_components, such as 1000, for an approximate fit in little memory."
        check_memory(8 * copies * n * n, f"An exact KernelRidge on {n:,} rows", remedy)
        K = gram.square(rows, single=False).astype(float, copy=False)
        if (root != 1).any():
            K *= root
            K *= root[:, None]
        return K.T  # LAPACK's order, so that it works in place

    def by_cholesky() -> Ridge | None:
        coef, errors = np.empty((len(alphas), *y.shape)), np.zeros((len(alphas), y.shape[1]))
        for alpha in np.unique(alphas):
            K = matrix(copies=1)
            least = n * _ROUNDOFF * K.diagonal().max()
            np.fill_diagonal(K, K.diagonal() + alpha)
            with workers.threaded_blas(n**3):
                K, solved, failed = lapack.dposv(K, scaled, lower=1, overwrite_a=1)
                if failed or not K.diagonal().min() ** 2 > least:
                    return None
                lines, targets = np.nonzero(np.broadcast_to(alphas == alpha, errors.shape))
                coef[lines, :, targets] = solved.T[targets]
                if len(alphas) > 1:
                    K, _ = lapack.dtrtri(K, lower=1, overwrite_c=1)
                    diagonal = np.array([K[i:, i] @ K[i:, i] for i in range(n)])
                    errors[lines, targets] = ((solved.T / diagonal) ** 2).sum(axis=1)[targets]
            del K
        best, means = int(errors.sum(axis=1).argmin()), errors.mean(axis=1) / weights.sum()
        return Ridge(coef[best] * root[:, None], best, means if len(alphas) > 1 else None)

    if len(np.unique(alphas)) <= _FACTORS_PER_EIGENSYSTEM and (solution := by_cholesky()):
        return solution
    K = matrix(copies=3)
    with workers.threaded_blas(10 * n**3):
        spectrum, axes = linalg.eigh(K, overwrite_a=True, check_finite=False, driver="evd")
        inverses, projected = _inverses(spectrum, alphas), axes.T @ scaled
        errors = None
        if len(alphas) > 1:
            squares = axes * axes
            with np.errstate(divide="ignore", invalid="ignore"):
                misses = (axes @ (own * projected) / (squares @ own) for own in inverses)
                errors = np.array([np.vdot(miss, miss) for miss in misses])
        best, errors = _choose(errors, inverses, weights.sum() * y.shape[1])
        coef = axes @ (inverses[best] * projected) * root[:, None]
    return Ridge(coef, best, errors, not inverses[best].all())


def through_features(
    features: MappedFeatures, y: Floats, weights: Floats, alphas: Floats, workers: Workers
) -> Ridge:
    """Solve the normal equations, and return weights on the features."""
    design = Design(features, workers)
    pull = design.combination(np.ascontiguousarray(y.T * weights)).T
    upper = design.outer(weights)
    with workers.threaded_blas(4 * design.width**3):
        spectrum, axes = linalg.eigh(upper, lower=False, driver="evd")
    inverses, projected = _inverses(spectrum, alphas), axes.T @ pull

    def block_errors(first: int) -> Floats:
        places = np.arange(first, min(first + features.map.block_rows, design.n_rows))
        ((part, values),) = features.blocks(places)
        rotated, own_weights = features.map.whitened(values) @ axes, weights[part, None]
        squares = own_weights * rotated * rotated
        with np.errstate(divide="ignore", invalid="ignore"):
            misses = (
                (y[part] - rotated @ (own * projected)) / (1 - squares @ own) for own in inverses
            )
            return np.array([np.vdot(miss, own_weights * miss) for miss in misses])

    errors = None
    if len(alphas) > 1:
        blocks = range(0, design.n_rows, features.map.block_rows)
        errors = np.sum(workers.map(block_errors, blocks), axis=0)
    best, errors = _choose(errors, inverses, weights.sum() * y.shape[1])
    return Ridge(axes @ (inverses[best] * projected), best, errors, not inverses[best].all())


def _inverses(spectrum: Floats, alphas: Floats) -> Floats:
    """Return 1 / (eigenvalue + alpha) by candidate, eigenvalue and target; 0 where singular."""
    shifted = spectrum[:, None] + alphas[:, None, :]
    is_clear = np.abs(shifted) > 4 * np.sqrt(len(spectrum)) * _ROUNDOFF * np.abs(spectrum).max()
    return np.divide(1, shifted, out=np.zeros_like(shifted), where=is_clear)


def _choose(errors: Floats | None, inverses: Floats, total: float) -> tuple[int, Floats | None]:
    """The shortcut to a leave-one-out error does not hold for a singular system."""
    if errors is None:
        return 0, None
    errors = np.where(inverses.all(axis=(1, 2)) & np.isfinite(errors), errors / total, np.inf)
    return int(errors.argmin()), errors
