"""The vectors that a model is expanded in."""

import copy
from functools import cached_property

import numpy as np

from svmkit._data.collection import count, take
from svmkit._gram.base import Gram, Sources
from svmkit._gram.brief import brief_block
from svmkit._plan.prediction import FewSamples, plan_few
from svmkit._threads import Workers, in_parts
from svmkit._typing import Collection, Indices, Reals
from svmkit.kernels._algebra import Kernel
from svmkit.kernels._supplied import Precomputed


class Basis:
    """A resolved kernel and some samples, which are laid out on first use and must not change.

    For a precomputed kernel, `vectors` holds the samples' columns in the user's matrix.
    """

    def __init__(self, kernel: Kernel, vectors: Collection) -> None:
        self.kernel = kernel
        self.vectors = vectors
        self._few: FewSamples | None = None

    @classmethod
    def of_samples(cls, kernel: Kernel, X: Collection, samples: Indices) -> Basis:
        """Return the basis of a copy of these training samples."""
        if isinstance(kernel, Precomputed):
            return cls(kernel, samples.astype(np.intp))
        if isinstance(X, np.ndarray) and not kernel._reads_objects:
            rows = np.empty((len(samples), X.shape[1]))
            in_parts(lambda part: np.copyto(rows[part], X[samples[part]]), len(rows), X[0].nbytes)
            return cls(kernel, rows)
        vectors = take(X, samples)
        if kernel._reads_objects:
            return cls(kernel, copy.deepcopy(vectors))
        return cls(kernel, vectors.astype(np.float64, copy=False))

    @cached_property
    def indices(self) -> Indices:
        """The vectors as sources of the matrix that `against` returns."""
        return self.vectors if isinstance(self.kernel, Precomputed) else np.arange(len(self))

    @cached_property
    def sources(self) -> Sources:
        return self.kernel._sources(self.vectors)

    def against(self, X: Collection, workers: Workers) -> Gram:
        """Return the kernel matrix with X as targets and the vectors as sources."""
        return self.sources.against(X, workers)

    def values_of_few(self, X: Collection, workers: Workers) -> Reals:
        """Return the float64 kernel values of a few samples, of shape (n_samples, n_vectors)."""
        gram = self.against(X, workers)
        plan = self._few = self._few or plan_few(gram.costs, len(self))
        sides = np.arange(count(X)), self.indices
        if plan.is_transposed:
            gram = gram.transposed()
            sides = sides[1], sides[0]
        block = brief_block(gram, *sides) if plan.is_brief else gram.block(*sides, float32=False)
        return block if plan.is_transposed else block.T

    def __len__(self) -> int:
        return count(self.vectors)
