"""The margins of held-out samples, read from the kernel matrix that their model was fitted on."""

import numpy as np

from svmkit._data.collection import take
from svmkit._dual.precision import FLOAT32_ROUNDOFF
from svmkit._fit.problems import Problems
from svmkit._fit.svm import Duals, as_fit
from svmkit._model.expansion import per_pair
from svmkit._model.predictor import Predictor
from svmkit._plan.dual import ROUGH_NOISE
from svmkit._plan.search import MOST_KNOWN_MARGINS
from svmkit._search.matrices import Shared
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices


class KnownMargins(Predictor):
    def __init__(self, margins: Floats) -> None:
        super().__init__(margins.T, Workers(1), margins.shape[1])

    def margins(self, chunk: slice) -> Floats:
        return self.X[chunk].T


def held_out_margins(
    shared: Shared, problems: Problems, duals: Duals, test: Indices, tol: float
) -> Floats | None:
    """Return them in the shape (n_models, n_held_out), unless they are too many to keep."""
    if len(test) * len(problems) > MOST_KNOWN_MARGINS:
        return None
    prefers_weights = shared.kernel._is_linear and (shared.values is None or duals.weights)
    if prefers_weights or shared.is_symmetrised:
        model = as_fit(shared.matrix, problems, duals).model
        with model.predicting(take(shared.view.X, test), 1) as predictor:
            return predictor.evaluate(lambda margins: margins).T
    groups = duals.support(problems)
    support = np.concatenate(groups)
    if not len(support):
        return np.repeat(duals.intercept[:, None], len(test), axis=1)
    coef = duals.coef.take(support, axis=1)
    scale = shared.gram.noise_scale(support)
    size = np.sqrt(np.einsum("ij,ij,j->i", coef, coef, scale**2).max())
    float32 = shared.float32 and FLOAT32_ROUNDOFF * scale.mean() * size < ROUGH_NOISE * tol
    bounds = np.cumsum([0, *map(len, groups if problems.is_packed else [support])])
    sums = shared.gram.products(test, support, bounds, coef, bool(float32))
    return (per_pair(sums) if problems.is_packed else sums[0]) + duals.intercept[:, None]
