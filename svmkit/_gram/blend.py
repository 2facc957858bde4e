"""Weighted sums and products of kernel matrices, formed tile by tile."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from svmkit._gram.panel import BlendPairing
from svmkit._gram.tiled import TiledGram, TiledSources
from svmkit._plan.storage import KernelCosts, Origin
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices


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
        super().__init__(pairing, "combined", parts[0].workers)

    @cached_property
    def costs(self) -> KernelCosts:
        parts = [part.costs for part in self.parts]
        allows_float32 = all(part.allows_float32 for part in parts) and all(
            1e-9 < gram.magnitude(slice(None)).max() < 1e12 for gram in (self, self.transposed())
        )
        cycles = sum(part.cycles for part in parts)
        features = sum(part.panel_features for part in parts)
        return KernelCosts(Origin.COMPILED, cycles, allows_float32, features)

    def check_range(self, samples: Indices) -> None:
        for part in self.parts:
            part.check_range(samples)
        super().check_range(samples)

    def tile_shape(self, float32: bool) -> tuple[int, int]:
        return max(self.parts, key=lambda part: part.costs.cycles).tile_shape(float32)

    def diagonal(self, samples: Indices) -> Floats:
        return self._blended(part.diagonal(samples) for part in self.parts)

    def magnitude(self, samples: Indices | slice) -> Floats:
        return self._blended(part.magnitude(samples) for part in self.parts)

    def noise_scale(self, samples: Indices) -> Floats:
        squares = [part.noise_scale(samples) ** 2 for part in self.parts]
        if not self.is_product:
            return np.sqrt(self._blended(squares))
        # Relative errors add up in a product.
        sizes = (np.maximum(part.magnitude(samples), 1e-300) for part in self.parts)
        return np.sqrt(self.magnitude(samples) * sum(map(np.divide, squares, sizes, strict=False)))

    def transposed(self) -> BlendGram:
        return BlendGram([part.transposed() for part in self.parts], self.weights, self.is_product)

    def _blended(self, values: Iterable[Floats]) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            weighted = [weight * own for weight, own in zip(self.weights, values, strict=True)]
            return (np.prod if self.is_product else np.sum)(weighted, axis=0)


class BlendSources(TiledSources):
    """The same samples, laid out for each part of a blend."""

    def __init__(
        self, parts: Sequence[TiledSources], weights: Sequence[float], is_product: bool
    ) -> None:
        self.parts = parts
        self.weights = weights
        self.is_product = is_product

    def against(self, X: Collection | None, workers: Workers) -> BlendGram:
        grams = [part.against(X, workers) for part in self.parts]
        return BlendGram(grams, self.weights, self.is_product)
