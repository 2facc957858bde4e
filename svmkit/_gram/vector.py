"""Kernels that are an inner product of feature vectors, and then an elementwise map."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from svmkit._data.design import Design
from svmkit._data.features import Features
from svmkit._data.layout import Layout
from svmkit._data.rows import RowSet
from svmkit._gram.maps import FAR_FLOAT32, FAR_FLOAT64, Shape, VectorPairing, map_products
from svmkit._gram.tiled import TiledGram
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Reals

_SHAPES = {
    "linear": Shape.LINEAR,
    "poly": Shape.POWER,
    "rbf": Shape.GAUSSIAN,
    "laplacian": Shape.LAPLACIAN,
    "sigmoid": Shape.TANH,
    "cosine": Shape.COSINE,
    "tanimoto": Shape.TANIMOTO,
    "wave": Shape.WAVE,  # a Fourier feature, of a row and a frequency
}

# Arguments of tanh beyond this are nearly all on its flat ends, where rounding does not show. In
# the few whose terms cancel it does, so such data is left to float64.
_SATURATED = 1e3


class VectorKernel(NamedTuple):
    """A kernel of vectors with its parameters resolved."""

    name: str
    gamma: float = 1.0
    degree: int = 1
    coef0: float = 0.0

    @property
    def is_radial(self) -> bool:
        """Whether it decays with a distance, so that a shift of the data changes nothing."""
        return self.name in ("rbf", "laplacian")

    @property
    def scale(self) -> float:
        """The factor on the inner product; for a radial kernel, it gives an exponent of 2."""
        if self.is_radial:
            return 2 * self.gamma * math.log2(math.e)
        return self.gamma if self.name in ("poly", "sigmoid") else 1.0

    def sizes(self, rows: RowSet) -> Floats:
        """Return each row's scaled product with itself."""
        norms = rows.absolute_norms() if self.name == "laplacian" else rows.squared_norms
        with np.errstate(over="ignore", invalid="ignore"):
            return self.scale * norms

    def terms(self, sizes: Floats) -> Floats:
        """Return what the map needs to know of rows with these sizes."""
        if self.name == "cosine":
            lengths = np.sqrt(np.where(sizes < np.inf, sizes, np.nan))  # an overflow must show
            return np.divide(1, lengths, out=np.zeros(len(sizes)), where=sizes != 0)
        return sizes / 2 if self.is_radial else sizes

    def magnitude(self, sizes: Floats) -> Floats:
        if self.name == "poly":
            with np.errstate(over="ignore"):
                return (sizes + abs(self.coef0)) ** self.degree
        if self.name == "sigmoid":
            return np.minimum(sizes + abs(self.coef0) + 1, _SATURATED)
        return sizes if self.name == "linear" else np.ones_like(sizes)


class VectorGram(TiledGram):
    """A kernel between two sets of rows in one layout."""

    layout: Layout
    pairing: VectorPairing

    def __init__(
        self,
        kernel: VectorKernel,
        layout: Layout,
        targets: RowSet,
        sources: RowSet,
        workers: Workers,
    ) -> None:
        self.kernel = kernel
        self.layout = layout
        self.targets = targets
        self.sources = sources
        self._sizes = [kernel.sizes(rows) for rows in dict.fromkeys((targets, sources))]
        self.sizes = self._sizes[0]
        terms = [kernel.terms(sizes) for sizes in self._sizes]
        shape = _SHAPES[kernel.name], kernel.scale, kernel.coef0, kernel.degree
        pairing = VectorPairing(targets, sources, terms[0], terms[-1], *shape)
        speed = 6 if kernel.name == "laplacian" else 10 if layout.is_sparse else 15
        super().__init__(pairing, 1.5 + layout.per_row / speed, layout.n_features, workers)
        self.features = targets if kernel.name == "linear" else None

    @cached_property
    def allows_float32(self) -> bool:  # type: ignore[override]
        """Whether float32 has the range, and the digits, that these rows need."""
        kernel = self.kernel
        largest = [sizes.max() for sizes in self._sizes]
        if not (1e-12 < kernel.scale < 1e12 and max(largest) < 1e12):
            return False
        if kernel.name == "wave":
            return bool(largest[0] * largest[-1] < 1e4)
        if kernel.is_radial:
            return all(np.count_nonzero(s > 2 * FAR_FLOAT32) <= 0.03 * len(s) for s in self._sizes)
        if kernel.name in ("cosine", "tanimoto"):
            return all(((sizes > 1e-12) | (sizes == 0)).all() for sizes in self._sizes)
        limit = _SATURATED if kernel.name == "sigmoid" else 1e12
        return all(1e-9 < kernel.magnitude(size) < limit for size in largest)

    def diagonal(self, rows: Indices) -> Floats:
        (name, _, degree, coef0), sizes = self.kernel, self.sizes[rows]
        if name == "poly":
            return (sizes + coef0) ** degree
        if name == "sigmoid":
            return np.tanh(sizes + coef0)
        return {"linear": sizes, "cosine": np.sign(sizes)}.get(name, np.ones(len(rows)))

    def noise_scale(self, rows: Indices) -> Floats:
        # Roundings in an inner product add up like a random walk. The constant terms are for the
        # map, and for the sums within a tile.
        growth = math.sqrt(self.layout.per_row) / 4
        if self.kernel.is_radial:
            far = FAR_FLOAT32 if self.allows_float32 else FAR_FLOAT64
            return np.sqrt(12 + growth * np.minimum(self.sizes[rows], 2 * far))
        if self.kernel.name == "wave":  # s[i] * s[j] is to grow with both lengths
            return np.sqrt(12 + 7 * (1 + growth) * self.sizes[rows])
        power = max(self.kernel.degree, 1) if self.kernel.name == "poly" else 1
        return np.sqrt((6 + power * growth) * self.magnitude(rows))

    def magnitude(self, rows: Indices | slice) -> Floats:
        return self.kernel.magnitude(self.sizes[rows])

    def with_kernel(self, kernel: VectorKernel) -> VectorGram:
        return VectorGram(kernel, self.layout, self.targets, self.sources, self.workers)

    @property
    def maps_products(self) -> bool:
        """Whether `from_products` can make the matrix from float32 inner products."""
        return self.kernel.name != "laplacian" and self.allows_float32

    def from_products(self, products: Reals, rows: Indices) -> Reals:
        """Return K[rows, rows], given the inner products of those rows in this layout."""
        out = np.empty_like(products)

        def work(first: int) -> None:
            self.workers.check()
            map_products(self.pairing, rows, products, out, first, min(first + 256, len(rows)))

        self.workers.map(work, range(0, len(rows), 256))
        return out

    def transposed(self) -> VectorGram:
        return VectorGram(self.kernel, self.layout, self.sources, self.targets, self.workers)

    def product(self, targets: Indices, sources: Indices, coef: Floats, float32: bool) -> Floats:
        if not self.features:
            return super().product(targets, sources, coef, float32)
        weights = Design(Features(self.sources, sources, 0, 0, 0), self.workers).combination(
            coef[None]
        )
        return Design(Features(self.targets, targets, 0, 0, 0), self.workers).times(weights)[0]

    def tile_shape(self, float32: bool) -> tuple[int, int]:
        if self.layout.is_sparse or self.kernel.name == "laplacian":
            return (256 if self.layout.n_features <= 128 else 64), 64
        if self.layout.n_features < 100:
            return 256, 128 if float32 else 64
        edge = int(np.clip((1 << 20) // self.layout.n_features, 8, 512))
        return edge, edge
