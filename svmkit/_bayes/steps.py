"""Tipping and Faul's (2003) steps: each gives one basis function its best prior variance.

With C the covariance of the targets under the model, a function f has the *sparsity* f'C^-1 f and
the *quality* f'C^-1 t. Adding a function, re-estimating it and deleting it are one and the same
change of its variance, and so one rank-one update of C^-1.
"""

from __future__ import annotations

import numpy as np

from svmkit._bayes.likelihoods import Posterior
from svmkit._typing import Floats, Indices, Mask

# Of a function's squared size: with less than this unexplained, it is a copy of those in use.
_LEAST_NOVELTY = 1e-9


def gains(sparsity: Floats, quality: Floats, variances: Floats | float) -> tuple[Floats, Floats]:
    """Return how much each function's best variance would raise the evidence, and that variance."""
    with np.errstate(all="ignore"):
        alone = 1 / (1 - variances * sparsity)  # takes the function's own part out of C
        s = sparsity * alone
        ratio = quality * (quality / sparsity) * alone
        excess = np.maximum(ratio - 1, 0)
        held = variances * s
        gain = (excess - np.log1p(excess) + np.log1p(held) - ratio * held / (1 + held)) / 2
        return np.where((s > 0) & np.isfinite(gain), gain, 0), excess / s


def sparsities(squares: Floats, cross: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
    """Return the sparsity of functions not in use, and their fit by those in use.

    Given are their weighted squares, and their weighted products with those in use.
    """
    fit = cross @ posterior.covariance
    sparsity = squares - np.einsum("ij,ij->i", fit, cross)
    return np.where(sparsity > _LEAST_NOVELTY * squares, sparsity, 0), fit


def improve(
    products: Floats,
    pulls: Floats,
    variances: Floats,
    posterior: Posterior,
    movable: Mask,
    most_steps: int,
    most_functions: int,
    tol: float,
) -> tuple[Floats, Indices]:
    """Take the best steps among a pool of functions. Return the variances, and who moved.

    `products` are the pool's, weighted by the posterior's precisions, which stay fixed meanwhile.
    """
    used = np.flatnonzero(variances)
    variances = variances.copy()
    squares = products.diagonal()
    cross = products[:, used]
    alphas = 1 / variances[used]
    quality = pulls.copy()
    sparsity, fit = sparsities(squares, cross, posterior)
    # For a function in use the differences above cancel; these forms do not.
    own = fit * alphas
    own[used] = np.diag(alphas) - alphas[:, None] * posterior.covariance * alphas
    sparsity[used] = own[used].diagonal()
    quality[used] = alphas * posterior.mean
    lines = np.empty((most_steps, len(pulls)))
    sizes = np.empty(most_steps)
    moved: list[int] = []
    for step in range(most_steps):
        gain, best = gains(sparsity, quality, variances)
        in_use = variances > 0
        has_room = np.count_nonzero(in_use) < most_functions
        gain *= movable & (in_use | (has_room & (sparsity > _LEAST_NOVELTY * squares)))
        # Deletions go first, however little they gain: they make the model sparse.
        gain[movable & in_use & (best == 0)] += 1e6
        while gain[j := int(gain.argmax())] > tol and not in_use[j]:
            overlaps = products[j, in_use] / squares[j] * products[j, in_use] / squares[in_use]
            if overlaps.max() < 1 - _LEAST_NOVELTY:
                break
            gain[j] = 0
        if not gain[j] > tol:
            break
        if (place := used.searchsorted(j)) < len(used) and used[place] == j:
            line = own[:, place].copy()
        else:
            line = products[j] - cross @ fit[j]
            line[used] = own[j]
        line -= (sizes[:step] * lines[:step, j]) @ lines[:step]
        change = best[j] - variances[j]
        lines[step] = line
        sizes[step] = change / (1 + change * sparsity[j])
        quality -= sizes[step] * quality[j] * line
        sparsity -= sizes[step] * line * line
        variances[j] = best[j]
        moved.append(j)
    return variances, np.array(moved, np.intp)
