"""A *seed* is the fit on the samples of all folds, from which each fold's fit starts."""

import numpy as np

from svmkit._fit.formulations import Boxed, Formulation
from svmkit._fit.paths import Point
from svmkit._fit.problems import Problems
from svmkit._fit.svm import Duals
from svmkit._search.folds import Fold
from svmkit._search.matrices import Shared
from svmkit._search.refits import FoldFit
from svmkit._typing import Floats, Indices

_NEAR_BOUND = 1e-6  # as a share of the box: a coefficient so near a bound is not counted as free


class Seed:
    """`fit` has the margins of all samples."""

    def __init__(
        self,
        shared: Shared,
        problems: Problems,
        formulation: Formulation,
        duals: Duals,
        fit: FoldFit,
    ) -> None:
        self.shared = shared
        self.problems = problems
        self.formulation = formulation
        self.duals = duals
        self.fit = fit
        self._products: dict[int, Floats] = {}
        self._is_support = np.asarray(duals.coef.any(axis=0))
        self._is_bounded = np.zeros(duals.coef.shape, bool)
        # Only free support vectors fix an intercept. Without them, other samples have a say.
        self._ignores_others = isinstance(formulation, Boxed)
        if isinstance(formulation, Boxed):
            for index in problems.fitted.tolist():
                samples, y = problems.ascending(index)
                entries = problems.coef_rows(index, y), samples
                sizes = np.abs(duals.coef[entries]) / problems.weights_of(index, samples, y)
                self._is_bounded[entries] = is_bounded = sizes > (1 - _NEAR_BOUND) * formulation.C
                self._ignores_others &= bool((sizes[~is_bounded] > _NEAR_BOUND * sizes.max()).any())

    def point(self, index: int, shared: Shared, variables: Indices) -> Point:
        """Return the coefficients of one binary problem, for these samples of a fold's matrix."""
        assert isinstance(self.formulation, Boxed)
        samples, y = self.problems.ascending(index)
        entries = self.problems.coef_rows(index, y), samples
        beta = np.zeros(len(self._is_support))
        beta[samples] = self.duals.coef[entries]
        is_bounded = np.zeros(len(beta), bool)
        is_bounded[samples] = self._is_bounded[entries]
        known = self._products if shared.source == self.shared.source else {}
        if index not in known:  # any thread would find the same
            support = np.flatnonzero(beta)
            everything = np.arange(len(beta))
            known[index] = shared.gram.product(everything, support, beta[support], shared.float32)
        own = variables[None]
        return Point(self.formulation.C, beta[own], known[index][own], is_bounded[own])

    def unchanged(self, shared: Shared, fold: Fold, problems: Problems) -> FoldFit | None:
        """Return the seed's own model if it is also the fold's, which lacks no support vector."""
        is_same = self._ignores_others and shared.source == self.shared.source
        if not is_same or problems.is_calibrated or self._is_support[fold.irregular].any():
            return None
        classes = self.fit.classes
        own = problems.classes(None)
        if classes and own and not np.array_equal(classes.class_weight, own.class_weight):
            return None
        assert self.fit.margins is not None
        return self.fit._replace(margins=self.fit.margins[:, fold.test])
