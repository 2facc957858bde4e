"""The matrix of a kernel that is an inner product of vectors, and then an elementwise map."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from svmkit._data.design import Design
from svmkit._data.features import Features
from svmkit._data.layout import Layout
from svmkit._data.rows import RowSet
from svmkit._gram.maps import VectorPairing, map_products
from svmkit._gram.tiled import TiledGram, TiledSources
from svmkit._plan.storage import KernelCosts, Origin
from svmkit._plan.tiles import (
    BLOCK_EDGE,
    FEATURE_CHUNK,
    cycles_per_value,
    feature_shares,
    tile_shape,
)
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Matrix, Reals


class Formula(NamedTuple):
    """k(x, y) = map(scale * <x, y>). Maps and metrics are named in `_native/loops.pxi`."""

    map: str | None
    scale: float = 1.0
    #: The distance that <x, x> + <y, y> - 2 <x, y> is. For the others than "euclidean", <x, x> is
    #: the sum of the features' sizes.
    metric: str = "euclidean"
    constant: float = 0.0  # for the map
    degree: int = 1  # for the map
    #: For a map of -scale * distance / 2, the argument below which its value does not matter.
    negligible: float = 0.0

    @property
    def is_euclidean(self) -> bool:
        return self.metric == "euclidean"


class MappedKernel(Protocol):
    """What this module asks of a kernel. `kernels/_vector_base.py` describes each part."""

    _name: ClassVar[str]
    _is_shift_invariant: ClassVar[bool]

    @property
    def _formula(self) -> Formula: ...
    def _terms(self, sizes: Floats) -> Floats: ...
    def _diagonal(self, sizes: Floats) -> Floats: ...
    def _magnitude(self, sizes: Floats) -> Floats: ...
    def _noise_scale(self, sizes: Floats, growth: float, float32: bool) -> Floats: ...
    def _suits_float32(self, sides: list[Floats]) -> bool: ...
    def _check_domain(self, X: Matrix) -> None: ...


class VectorGram(TiledGram):
    """A kernel between two sets of vectors in one layout."""

    layout: Layout
    pairing: VectorPairing

    def __init__(
        self,
        kernel: MappedKernel,
        layout: Layout,
        targets: RowSet,
        sources: RowSet,
        workers: Workers,
    ) -> None:
        self.kernel = kernel
        self.formula = kernel._formula
        self.layout = layout
        self.targets = targets
        self.sources = sources
        self._sizes = [self._sizes_of(side) for side in dict.fromkeys((targets, sources))]
        terms = [kernel._terms(sizes) for sizes in self._sizes]
        self.terms = terms[0]
        pairing = VectorPairing(targets, sources, terms[0], terms[-1], self.formula)
        super().__init__(pairing, kernel._name, workers)
        self.features = targets if self.formula == Formula(None) else None

    def _sizes_of(self, side: RowSet) -> Floats:
        norms = side.squared_norms if self.formula.is_euclidean else side.absolute_norms()
        with np.errstate(over="ignore", invalid="ignore"):
            return self.formula.scale * norms

    @cached_property
    def costs(self) -> KernelCosts:
        layout = self.layout
        is_in_range = 1e-12 < self.formula.scale < 1e12 and all(
            sizes.max() < 1e12 for sizes in self._sizes
        )
        return KernelCosts(
            Origin.COMPILED,
            cycles_per_value(layout.per_row, layout.is_sparse, self.formula.is_euclidean),
            is_in_range and self.kernel._suits_float32(self._sizes),
            layout.n_features,
            self.features.n_features if self.features else None,
            is_radial=self.formula.negligible < 0,
        )

    def check_range(self, samples: Indices) -> None:
        if not self._sizes[0][samples].max() < 1e300:
            raise self._overflow()
        super().check_range(samples)

    def diagonal(self, samples: Indices) -> Floats:
        return self.kernel._diagonal(self._sizes[0][samples])

    def noise_scale(self, samples: Indices) -> Floats:
        growth = math.sqrt(self.layout.per_row) / 4  # roundings add up like a random walk
        return self.kernel._noise_scale(self._sizes[0][samples], growth, self.costs.allows_float32)

    def magnitude(self, samples: Indices | slice) -> Floats:
        return self.kernel._magnitude(self._sizes[0][samples])

    def with_kernel(self, kernel: MappedKernel) -> VectorGram:
        return VectorGram(kernel, self.layout, self.targets, self.sources, self.workers)

    def square(self, samples: Indices, float32: bool, out: Reals | None = None) -> Reals:
        is_dense = self.formula.is_euclidean and not self.layout.is_sparse
        shares = feature_shares(len(samples), self.layout.n_features, float32) if is_dense else []
        if not shares or self.targets is not self.sources:
            return super().square(samples, float32, out)
        matrix, centre = self.targets.arrays
        dtype = np.float32 if float32 else np.float64

        def inner_products(chunks: range) -> Reals:
            total = np.zeros((len(samples),) * 2, dtype)
            for first in chunks:
                self.workers.check()
                features = slice(first, first + FEATURE_CHUNK)
                part = (matrix[samples, features] - centre[features]).astype(dtype, copy=False)
                total += part @ part.T
            return total

        products, *others = self.workers.map(inner_products, shares)
        for other in others:
            products += other
        out = products if out is None else out
        self.map_products(products, samples, out)
        return out

    def map_products(self, products: Reals, samples: Indices, out: Reals) -> None:
        """Write K[samples, samples] of a Euclidean kernel, given those samples' inner products."""

        def work(first: int) -> None:
            stop = min(first + BLOCK_EDGE, len(samples))
            map_products(self.pairing, samples, products, out, first, stop)

        self.workers.map(work, range(0, len(samples), BLOCK_EDGE))

    def transposed(self) -> VectorGram:
        return VectorGram(self.kernel, self.layout, self.sources, self.targets, self.workers)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if not self.features:
            return super().product(targets, sources, coef, float32)
        of_sources = Design(Features(self.sources, sources, 0, 0, 0), self.workers)
        of_targets = Design(Features(self.targets, targets, 0, 0, 0), self.workers)
        return of_targets.times(of_sources.combination(coef[None]))[0]

    def tile_shape(self, float32: bool) -> tuple[int, int]:
        uses_gemm = self.formula.is_euclidean and not self.layout.is_sparse
        return tile_shape(self.layout.n_features, uses_gemm, float32)


class VectorSources(TiledSources):
    """X, in a layout chosen from X[samples]. `as_vectors` first extracts what the kernel reads."""

    def __init__(
        self,
        kernel: MappedKernel,
        X: Collection,
        samples: Indices,
        as_vectors: Callable[[Collection], Matrix] | None = None,
        centred: bool = False,
    ) -> None:
        self.kernel = kernel
        self._as_vectors = as_vectors
        X = self._checked(X)
        power = 2 if kernel._formula.is_euclidean else 1
        self.layout = Layout(X, samples, centred or kernel._is_shift_invariant, power)
        self._vectors = self.layout.hold(X)

    def against(self, X: Collection | None, workers: Workers) -> VectorGram:
        targets = self._vectors if X is None else self.layout.hold(self._checked(X))
        gram = VectorGram(self.kernel, self.layout, targets, self._vectors, workers)
        if self._as_vectors:
            gram.features = None  # a model on other columns than the user's has no `coef_`
        return gram

    def _checked(self, X: Collection) -> Matrix:
        X = self._as_vectors(X) if self._as_vectors else X
        self.kernel._check_domain(X)
        return X
