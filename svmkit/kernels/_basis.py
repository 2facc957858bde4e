"""The vectors that a model is expanded in."""

from __future__ import annotations

import copy
from functools import cached_property

import numpy as np
from scipy import sparse

from svmkit._data.collection import count, take
from svmkit._gram.base import Gram, Sources
from svmkit._threads import Workers
from svmkit._typing import Collection, Indices
from svmkit.kernels._algebra import Kernel
from svmkit.kernels._supplied import Precomputed


class Basis:
    """A resolved kernel and some samples, which are laid out on first use and must not change.

    For a precomputed kernel, `vectors` holds the samples' columns in the user's matrix.
    """

    def __init__(self, kernel: Kernel, vectors: Collection) -> None:
        self.kernel = kernel
        self.vectors = vectors

    @classmethod
    def of_samples(cls, kernel: Kernel, X: Collection, samples: Indices) -> Basis:
        """Return the basis of a copy of these training samples."""
        if isinstance(kernel, Precomputed):
            return cls(kernel, samples.astype(np.intp))
        vectors = take(X, samples)
        if kernel._reads_objects:
            return cls(kernel, copy.deepcopy(vectors))
        vectors = vectors.astype(np.float64, copy=False)
        return cls(kernel, vectors if sparse.issparse(vectors) else np.ascontiguousarray(vectors))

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

    def __len__(self) -> int:
        return count(self.vectors)
