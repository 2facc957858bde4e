"""Tipping and Faul's (2003) steps: each gives one basis function its best prior variance.

With C the covariance of the targets under the model, a function f has the *sparsity* f'C^-1 f and
the *quality* f'C^-1 t. Adding a function, re-estimating it and deleting it are one and the same
change of its variance, and so one rank-one update of C^-1.
"""

import numpy as np

from svmkit._bayes.likelihoods import Posterior
from svmkit._typing import Floats, Indices, Mask

# Of a function's squared size: with less than this unexplained, it is a copy of those in use.
_LEAST_NOVELTY = 1e-9
# In nats, more than any real gain. Deletions go first, however little they gain: they make the
# model sparse.
_DELETION_BONUS = 1e6


def gains(sparsity: Floats, quality: Floats, variances: Floats | float) -> tuple[Floats, Floats]:
    """Return how much each function's best variance would raise the evidence, and that variance.

    All have the shape (n_functions,).
    """
    with np.errstate(all="ignore"):
        alone = 1 / (1 - variances * sparsity)  # takes the function's own part out of C
        s = sparsity * alone
        ratio = quality * (quality / sparsity) * alone
        excess = np.maximum(ratio - 1, 0)
        own_part = variances * s
        gain = (
            excess - np.log1p(excess) + np.log1p(own_part) - ratio * own_part / (1 + own_part)
        ) / 2
        return np.where((s > 0) & np.isfinite(gain), gain, 0), excess / s


def sparsities(squares: Floats, cross: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
    """Return the sparsity of functions not in use, and their fit by those in use.

    `squares`, (n_functions,), are their weighted squares, and `cross`, (n_functions, n_used), their
    weighted products with those in use.
    """
    fit = cross @ posterior.covariance
    sparsity = squares - np.einsum("ij,ij->i", fit, cross)
    return np.where(sparsity > _LEAST_NOVELTY * squares, sparsity, 0), fit


def improve(
    products: Floats,
    correlations: Floats,
    variances: Floats,
    posterior: Posterior,
    movable: Mask,
    most_steps: int,
    most_functions: int,
    tol: float,
) -> tuple[Floats, Indices]:
    """Take the best steps among a pool of functions. Return the variances, and which moved.

    `products`, (n_pool, n_pool), are weighted by the posterior's precisions, which stay fixed
    meanwhile. `correlations` are the functions' products with its gradient. Like `variances` and
    `movable`, they have the shape (n_pool,).
    """
    used = np.flatnonzero(variances)
    variances = variances.copy()
    squares = products.diagonal()
    cross = products[:, used]
    alphas = 1 / variances[used]
    quality = correlations.copy()
    sparsity, fit = sparsities(squares, cross, posterior)
    # For a function in use the differences above cancel; these forms do not.
    own = fit * alphas
    own[used] = np.diag(alphas) - alphas[:, None] * posterior.covariance * alphas
    sparsity[used] = own[used].diagonal()
    quality[used] = alphas * posterior.mean
    updates = np.empty((most_steps, len(correlations)))
    sizes = np.empty(most_steps)
    moved: list[int] = []
    for step in range(most_steps):
        gain, best = gains(sparsity, quality, variances)
        in_use = variances > 0
        has_room = np.count_nonzero(in_use) < most_functions
        gain *= movable & (in_use | (has_room & (sparsity > _LEAST_NOVELTY * squares)))
        gain[movable & in_use & (best == 0)] += _DELETION_BONUS
        while gain[j := int(gain.argmax())] > tol and not in_use[j]:
            overlaps = products[j, in_use] / squares[j] * products[j, in_use] / squares[in_use]
            if overlaps.max() < 1 - _LEAST_NOVELTY:
                break
            gain[j] = 0
        if not gain[j] > tol:
            break
        if (position := used.searchsorted(j)) < len(used) and used[position] == j:
            update = own[:, position].copy()
        else:
            update = products[j] - cross @ fit[j]
            update[used] = own[j]
        update -= (sizes[:step] * updates[:step, j]) @ updates[:step]
        change = best[j] - variances[j]
        updates[step] = update
        sizes[step] = change / (1 + change * sparsity[j])
        quality -= sizes[step] * quality[j] * update
        sparsity -= sizes[step] * update * update
        variances[j] = best[j]
        moved.append(j)
    return variances, np.array(moved, np.intp)
