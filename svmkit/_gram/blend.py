"""Weighted sums and products of kernel matrices, formed tile by tile."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from svmkit._gram.panel import BlendPairing
from svmkit._gram.tiled import TiledGram
from svmkit._typing import Floats, Indices


class BlendGram(TiledGram):
    """The sum, or the product, of each part times its weight. No weight is negative."""

    def __init__(
        self, parts: Sequence[TiledGram], weights: Sequence[float], is_product: bool
    ) -> None:
        self.parts = parts
        self.weights = weights
        self.is_product = is_product
        pairing = parts[0].pairing
        own = weights[0]
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            factors = (0, own * weight, 0) if is_product else (own, 0, weight)
            pairing = BlendPairing(pairing, part.pairing, *factors)
            own = 1
        if own != 1:
            pairing = BlendPairing(pairing, None, own, 0, 0)
        cost = sum(p.cost for p in parts)
        n_features = sum(p.n_features for p in parts)
        super().__init__(pairing, cost, n_features, parts[0].workers)

    @cached_property
    def allows_float32(self) -> bool:  # type: ignore[override]
        return all(part.allows_float32 for part in self.parts) and all(
            1e-9 < gram.magnitude(slice(None)).max() < 1e12 for gram in (self, self.transposed())
        )

    def tile_shape(self, float32: bool) -> tuple[int, int]:
        return max(self.parts, key=lambda part: part.cost).tile_shape(float32)

    def diagonal(self, rows: Indices) -> Floats:
        return self._blended(part.diagonal(rows) for part in self.parts)

    def magnitude(self, rows: Indices | slice) -> Floats:
        return self._blended(part.magnitude(rows) for part in self.parts)

    def noise_scale(self, rows: Indices) -> Floats:
        squares = [part.noise_scale(rows) ** 2 for part in self.parts]
        if not self.is_product:
            return np.sqrt(self._blended(squares))
        # Relative errors add up in a product.
        sizes = (np.maximum(part.magnitude(rows), 1e-300) for part in self.parts)
        return np.sqrt(self.magnitude(rows) * sum(map(np.divide, squares, sizes)))

    def transposed(self) -> BlendGram:
        return BlendGram([part.transposed() for part in self.parts], self.weights, self.is_product)

    def _blended(self, values: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            weighted = [weight * own for weight, own in zip(self.weights, values, strict=True)]
            return (np.prod if self.is_product else np.sum)(weighted, axis=0)
