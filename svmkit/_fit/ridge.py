"""Kernel ridge regression, and its exact leave-one-out error.

`y` has the shape (n_samples, n_targets), `sample_weight` (n_samples,), and `alphas` (n_candidates,
n_targets) or (n_candidates, 1). Samples are scaled by the roots of their weights, and leaving one
out leaves out its whole weight.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from svmkit._data.design import Design
from svmkit._data.mapped import MappedFeatures
from svmkit._dense import cholesky, eigen
from svmkit._dense.tiles import EDGE, TILE_HEIGHT, spans
from svmkit._fit.limits import check_memory
from svmkit._gram.base import Gram
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices

_ROUNDOFF = np.finfo(float).eps
_FACTORS_PER_EIGENSYSTEM = 10  # Cholesky factors, with their inverses, that cost as much
# In samples. Beyond this, the one stage of `eigh` that Ctrl-C must wait for takes seconds.
_LARGEST_CHOSEN_EIGENSYSTEM = 5000
_APPROXIMATE = "Set n_components, such as 1000, for an approximate fit in little memory."


class Ridge(NamedTuple):
    coef: Floats  # (n_samples or n_features, n_targets)
    best: int  # of the candidates
    errors: Floats | None  # their weighted mean squared leave-one-out errors, if there are several
    is_singular: bool = False


def exact(gram: Gram, samples: Indices, y: Floats, sample_weight: Floats, alphas: Floats) -> Ridge:
    """Solve (K + alpha / weight) coef = y on these samples."""
    n = len(samples)
    root = np.sqrt(sample_weight)
    scaled = y * root[:, None]

    def matrix(copies: int) -> Floats:
        check_memory(8 * copies * n * n, f"An exact KernelRidge on {n:,} samples", _APPROXIMATE)
        return _lower_triangle(gram, samples, root)

    solution = None
    if len(np.unique(alphas)) <= _most_factors(n):
        solution = _by_cholesky(lambda: matrix(copies=1), scaled, alphas, gram.workers)
    if solution is None:
        job = "A kernel matrix plus alpha that is not positive definite"
        eigen.check_size(n, job, "Raise alpha, or set n_components, such as 1000.")
        solution = _by_eigenvectors(matrix(copies=3), scaled, alphas, gram.workers)
    errors = None if solution.errors is None else solution.errors / sample_weight.sum()
    return solution._replace(coef=solution.coef * root[:, None], errors=errors)


def _lower_triangle(gram: Gram, samples: Indices, scales: Floats) -> Floats:
    """Return that of the scaled kernel matrix, (n, n), in the order that LAPACK works in."""
    n = len(samples)
    upper = np.zeros((n, n))

    def fill(band: slice) -> None:
        upper[band, band] = gram.square(samples[band], float32=False)
        for columns in spans(band.stop, n, TILE_HEIGHT):
            gram.workers.check()
            upper[band, columns] = gram.block(samples[columns], samples[band], float32=False)
        if (scales != 1).any():
            upper[band, band.start :] *= scales[band.start :]
            upper[band, band.start :] *= scales[band, None]

    gram.workers.map(fill, spans(0, n, EDGE), None if gram.costs.is_thread_safe else 1)
    return upper.T


def _most_factors(n: int) -> float:
    """Return for how many alphas a Cholesky factor each is better than the eigenvectors."""
    return _FACTORS_PER_EIGENSYSTEM if n <= _LARGEST_CHOSEN_EIGENSYSTEM else math.inf


def _by_cholesky(
    matrix: Callable[[], Floats], y: Floats, alphas: Floats, workers: Workers
) -> Ridge | None:
    """Return None unless every system is clearly positive definite. Errors are not averaged."""
    coef = np.empty((len(alphas), *y.shape))
    errors = np.zeros((len(alphas), y.shape[1]))
    for alpha in np.unique(alphas):
        K = matrix()
        least_pivot = len(K) * _ROUNDOFF * K.diagonal().max()
        np.fill_diagonal(K, K.diagonal() + alpha)
        if not (cholesky.factorise(K, workers) and K.diagonal().min() ** 2 > least_pivot):
            return None
        solved = cholesky.solve(K, y, workers).T
        candidates, targets = np.nonzero(np.broadcast_to(alphas == alpha, errors.shape))
        coef[candidates, :, targets] = solved[targets]
        if len(alphas) > 1:
            residuals = solved / cholesky.inverse_diagonal(K, workers)
            errors[candidates, targets] = (residuals**2).sum(axis=1)[targets]
        del K  # before the next is made
    best = int(errors.sum(axis=1).argmin())
    return Ridge(coef[best], best, errors.mean(axis=1) if len(alphas) > 1 else None)


def _by_eigenvectors(K: Floats, y: Floats, alphas: Floats, workers: Workers) -> Ridge:
    """Solve any symmetric system, by least squares if singular. Errors are not averaged."""
    eigenvalues, eigenvectors = eigen.eigh(K, workers)
    inverses = _inverses(eigenvalues, alphas)
    projected = eigenvectors.T @ y
    errors = None
    if len(alphas) > 1:
        squares = eigenvectors * eigenvectors

        def error(inverse: Floats) -> float:
            with np.errstate(divide="ignore", invalid="ignore"):
                residuals = eigenvectors @ (inverse * projected) / (squares @ inverse)
            return float(np.vdot(residuals, residuals))

        errors = np.array(workers.map(error, list(inverses)))
    best, errors = _choose(errors, inverses, y.shape[1])
    coef = eigenvectors @ (inverses[best] * projected)
    return Ridge(coef, best, errors, not inverses[best].all())


def through_features(
    features: MappedFeatures, y: Floats, sample_weight: Floats, alphas: Floats, workers: Workers
) -> Ridge:
    """Solve the normal equations, and return weights on the features."""
    design = Design(features, workers)
    correlation = design.combination(np.ascontiguousarray(y.T * sample_weight)).T
    eigenvalues, eigenvectors = eigen.eigh(design.outer(sample_weight).T, workers)
    inverses = _inverses(eigenvalues, alphas)
    projected = eigenvectors.T @ correlation

    def block_errors(first: int) -> Floats:
        indices = np.arange(first, min(first + features.map.block_rows, design.n_samples))
        ((part, values),) = features.blocks(indices)
        rotated = features.map.whitened(values) @ eigenvectors
        own_weights = sample_weight[part, None]
        squares = own_weights * rotated * rotated
        with np.errstate(divide="ignore", invalid="ignore"):
            residuals = (
                (y[part] - rotated @ (own * projected)) / (1 - squares @ own) for own in inverses
            )
            return np.array([np.vdot(residual, own_weights * residual) for residual in residuals])

    errors = None
    if len(alphas) > 1:
        blocks = range(0, design.n_samples, features.map.block_rows)
        errors = np.sum(workers.map(block_errors, blocks), axis=0)
    best, errors = _choose(errors, inverses, sample_weight.sum() * y.shape[1])
    coef = eigenvectors @ (inverses[best] * projected)
    return Ridge(coef, best, errors, not inverses[best].all())


def _inverses(eigenvalues: Floats, alphas: Floats) -> Floats:
    """Return 1 / (eigenvalue + alpha) as (n_candidates, n, n_targets or 1); 0 where singular."""
    shifted = eigenvalues[:, None] + alphas[:, None, :]
    rounding = 4 * np.sqrt(len(eigenvalues)) * _ROUNDOFF * np.abs(eigenvalues).max()
    is_clear = np.abs(shifted) > rounding
    return np.divide(1, shifted, out=np.zeros_like(shifted), where=is_clear)


def _choose(errors: Floats | None, inverses: Floats, total: float) -> tuple[int, Floats | None]:
    """The shortcut to a leave-one-out error does not hold for a singular system."""
    if errors is None:
        return 0, None
    errors = np.where(inverses.all(axis=(1, 2)) & np.isfinite(errors), errors / total, np.inf)
    return int(errors.argmin()), errors
