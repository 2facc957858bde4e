"""The margins of held-out samples, read from the kernel matrix that a search holds."""

from __future__ import annotations

import numpy as np

from svmkit._dual.precision import FLOAT32_ROUNDOFF
from svmkit._gram.base import Gram
from svmkit._model.expansion import KernelExpansion
from svmkit._model.predictor import Predictor
from svmkit._plan.search import MOST_KNOWN_MARGINS
from svmkit._plan.storage import Origin
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices


class _KnownMargins(Predictor):
    def __init__(self, margins: Floats, workers: Workers) -> None:
        super().__init__(margins.T, workers, margins.shape[1])

    def margins(self, chunk: slice) -> Floats:
        return self.X[chunk].T


def known_margins(
    models: list[KernelExpansion], gram: Gram, samples: Indices, tol: float
) -> list[Predictor | None]:
    """Return the margins of one fold's models on `samples`, from one pass over the matrix.

    A model for which float32 is too coarse gets None, and is left to predict in the usual way.
    """
    known: list[Predictor | None] = [None] * len(models)
    float32 = gram.costs.allows_float32

    def support_of(model: KernelExpansion) -> Indices:
        assert model.support is not None
        return model.support.indices

    def is_suitable(model: KernelExpansion) -> bool:
        if model.kernel._is_linear or not model.size:  # the linear kernel's matrix is centred
            return False
        scale = gram.noise_scale(support_of(model))
        size = np.sqrt(np.einsum("ij,ij,j->i", model.coef, model.coef, scale**2).max())
        is_precise = FLOAT32_ROUNDOFF * scale.mean() * size < 5 * tol or not float32
        return bool(is_precise) and len(samples) * len(model.intercept) < MOST_KNOWN_MARGINS

    is_held = gram.costs.origin is Origin.HELD
    chosen = {index: own for index, own in enumerate(models) if is_held and is_suitable(own)}
    if not chosen:
        return known
    # All their support vectors, by segment and then by sample.
    n = 1 + max(support_of(model).max() for model in chosen.values())
    segments = np.arange(len(models[0].bounds))
    keys = [
        support_of(model) + n * np.repeat(segments[:-1], np.diff(model.bounds))
        for model in chosen.values()
    ]
    union = np.unique(np.concatenate(keys))
    coef = np.zeros((len(chosen), len(models[0].coef), len(union)))
    for block, key, model in zip(coef, keys, chosen.values(), strict=True):
        block[:, union.searchsorted(key)] = model.coef
    bounds = union.searchsorted(n * segments)
    sums = gram.products(samples, union % n, bounds, coef.reshape(-1, len(union)), float32)
    for part, index in zip(np.split(sums, len(chosen), axis=1), chosen, strict=True):
        margins = models[index].per_model(part) + models[index].intercept[:, None]
        known[index] = _KnownMargins(margins, gram.workers)
    return known
