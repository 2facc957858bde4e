"""A kernel SVM in LIBSVM's own terms, and the way between those and a `Model`."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from svmkit._model import packed
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._model.model import Classes, Model
from svmkit._model.schemes import Scheme
from svmkit._typing import Collection, Floats, Indices, Matrix
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis

_MOST_ROUNDING = 1e-8  # in a margin


@dataclass(frozen=True)
class LibsvmModel:
    """Pairs of classes are packed, and each is positive for its first class.

    That holds for two classes too, where a `Model` and scikit-learn have the opposite sign.
    """

    kernel: Kernel
    vectors: Collection  # None for a precomputed kernel
    support: Indices
    n_support: Indices
    coef: Floats
    intercept: Floats
    sigmoids: Floats  # probA and probB, with a column for each pair or with none

    @classmethod
    def of(
        cls, function: KernelExpansion, classes: Classes | None, has_vectors: bool
    ) -> LibsvmModel:
        assert function.support is not None
        support, counts, _ = function.support
        sign = model_sign(counts)
        sigmoids = np.empty((2, 0))
        if classes and classes.sigmoids is not None:
            sigmoids = classes.sigmoids * [[1], [sign]]
        vectors = function.vectors if has_vectors else None
        coef = sign * function.coef
        return cls(
            function.kernel, vectors, support, counts, coef, sign * function.intercept, sigmoids
        )

    def as_model(self, shape: tuple[int, ...], labels: np.ndarray | None = None) -> Model:
        """Return the model for training data of this shape. It keeps the `vectors`."""
        sign = model_sign(self.n_support)
        support = Support(self.support, self.n_support, shape)
        function = KernelExpansion(
            Basis(self.kernel, self.support if self.vectors is None else self.vectors),
            np.ascontiguousarray(sign * self.coef),
            sign * self.intercept,
            support.bounds if labels is not None and len(labels) != 2 else None,
            support,
        )
        is_linear = self.kernel._is_linear and function.is_consistent(shape[1])
        if is_linear and function.size and function.has_few_weights():
            function = replace(function, weights=function.linear_weights(None))
        if labels is None:
            return Model(function)
        k = len(labels)
        scheme = Scheme("ovo", np.ones(k, bool), np.arange(k))  # LIBSVM's rule at a margin of zero
        sigmoids = self.sigmoids * [[1], [sign]] if self.sigmoids.size else None
        return Model(function, Classes(labels.copy(), scheme, np.ones(k), sigmoids=sigmoids))

    def sum_loses_digits(self) -> bool:
        """LIBSVM adds up a linear kernel's terms, which cancel on unscaled data with a large C."""
        squares = np.ravel(sparse.csr_array(self.vectors).power(2).sum(axis=1))
        return np.finfo(float).eps * (np.abs(self.coef) @ squares).max(initial=0) > _MOST_ROUNDING

    def as_weights(self, weights: Matrix) -> LibsvmModel:
        """Return the same linear models, each with its weights as its only support vector."""
        k = len(self.n_support)
        n = len(self.intercept)
        coef = np.full((1, 1), model_sign(self.n_support))
        n_support = np.ones(1, np.intp)
        if k > 1:
            coef = coef * (packed.opponents(packed.pairs(k)[0], k) == packed.pairs(k)[1])
            n_support = np.arange(k)[::-1]  # each vector goes to the first class of its pair
        return replace(self, vectors=weights, support=np.arange(n), n_support=n_support, coef=coef)

    def with_classes(self, chosen: Indices) -> LibsvmModel:
        """Return the pairs among these classes, numbered in this order."""
        ends = np.cumsum(self.n_support)
        k = len(chosen)
        taken = np.concatenate([np.arange(ends[c] - self.n_support[c], ends[c]) for c in chosen])
        own = np.repeat(np.arange(k), self.n_support[chosen])
        other = packed.opponents(own, k)
        coef = self.coef[packed.row_against(chosen[own], chosen[other]), taken]
        first, last = (chosen[side] for side in packed.pairs(k))
        pairs = packed.pair_index(first, last, len(self.n_support))
        sign = np.where(first < last, 1.0, -1.0)
        sigmoids = self.sigmoids
        if sigmoids.size:
            sigmoids = np.array([sigmoids[0, pairs], sign * sigmoids[1, pairs]])
        return LibsvmModel(
            self.kernel,
            None if self.vectors is None else self.vectors[taken],
            self.support[taken],
            self.n_support[chosen],
            np.where((chosen[other] > chosen[own]) == (other > own), coef, -coef),
            sign * self.intercept[pairs],
            sigmoids,
        )


def model_sign(n_support: Indices) -> float:
    """The factor between LIBSVM's margins and those of a `Model`."""
    return -1.0 if len(n_support) == 2 else 1.0
