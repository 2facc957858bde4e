"""Kernel values on the card: of one kernel of vectors, or of a sum or product of kernels."""

import math
from abc import ABC, abstractmethod
from functools import reduce

import cupy
import numpy as np

from svmkit._cuda.card import Card, DeviceArray
from svmkit._cuda.tiles import THREADS, tile_program
from svmkit._gram.base import Gram
from svmkit._gram.blend import BlendGram
from svmkit._gram.maps import FAR_FLOAT32, FAR_FLOAT64
from svmkit._gram.vector import VectorGram
from svmkit._plan.cuda import TILE_EDGE, cycles_in_products
from svmkit._typing import Indices, Reals


class DeviceValues(ABC):
    """Its methods queue work on the current stream, and return arrays on the card."""

    cycles: float  # for each value, as in `cycles_in_products`
    #: The most bytes that a float64 value takes meanwhile, in a block and in a product.
    block_bytes: float
    product_bytes: float

    @staticmethod
    def of(gram: Gram, card: Card, precisions: list[type]) -> DeviceValues:
        """Return those of a square matrix whose parts all read vectors."""
        if isinstance(gram, BlendGram):
            return BlendValues(gram, card, precisions)
        assert isinstance(gram, VectorGram)
        return VectorValues(gram, card, precisions)

    @abstractmethod
    def block(self, rows: Indices, columns: Indices, real: type) -> DeviceArray:
        """Return K[rows, columns]."""

    @abstractmethod
    def product(self, rows: Indices, columns: Indices, coef: Reals) -> DeviceArray:
        """Return K[rows, columns] @ coef in float64, from values in the precision of `coef`."""


class VectorValues(DeviceValues):
    block_bytes = 8
    product_bytes = 8 / TILE_EDGE

    def __init__(self, gram: VectorGram, card: Card, precisions: list[type]) -> None:
        samples = gram.targets
        formula = gram.formula
        shape = len(gram.terms), samples.n_features
        dtype = samples.stored(slice(0, 1)).dtype
        card.require(math.prod(shape) * (dtype.itemsize + 4) + 12 * shape[0])
        self.cycles = cycles_in_products(shape[1])
        self.exact = cupy.empty(shape, dtype)
        self.centre = cupy.asarray(samples.centre)
        cupy.cuda.get_current_stream().synchronize()  # earlier work may still use that memory
        card.upload(samples.stored, self.exact, gram.workers)
        self._programs = {}
        self._arguments = {}
        for real in precisions:
            vectors = self.exact
            centre = self.centre
            if real is np.float32:
                vectors = cupy.subtract(vectors, centre, out=cupy.empty(shape, real))
                centre = cupy.zeros(shape[1], real)
            far = FAR_FLOAT32 if real is np.float32 else FAR_FLOAT64
            far *= bool(formula.negligible and gram.terms.max() > far)
            with np.errstate(over="ignore"):  # in samples without weight, which are never read
                terms = cupy.asarray(gram.terms.astype(real))
            numbers = np.float64(formula.scale), np.float64(formula.constant), formula.degree
            self._arguments[real] = vectors.ravel(), centre, self.exact.ravel(), terms, *numbers
            for multiplies in False, True:
                self._programs[real, multiplies] = tile_program(
                    formula.map, formula.metric, formula.negligible, far, real, multiplies
                )
            # Compiled now, or each thread would do it.
            first = np.zeros(1, np.intp)
            self.block(first, first, real)
            self.product(first, first, np.ones(1, real)).get()

    def block(self, rows: Indices, columns: Indices, real: type) -> DeviceArray:
        out = cupy.empty((len(rows), len(columns)), real)
        self._launch(rows, columns, None, out, real)
        return out

    def product(self, rows: Indices, columns: Indices, coef: Reals) -> DeviceArray:
        out = cupy.empty((math.ceil(len(columns) / TILE_EDGE), len(rows)))
        self._launch(rows, columns, cupy.asarray(coef), out, coef.dtype.type)
        return out.sum(axis=0)

    def _launch(
        self, rows: Indices, columns: Indices, coef: DeviceArray, out: DeviceArray, real: type
    ) -> None:
        members = cupy.asarray(np.concatenate([rows, columns], dtype=np.int32))
        grid = math.ceil(len(rows) / TILE_EDGE), math.ceil(len(columns) / TILE_EDGE)
        own = members, len(rows), 0 if coef is None else coef, out.ravel()
        self._programs[real, coef is not None](grid, (THREADS,), (*self._arguments[real], *own))


class BlendValues(DeviceValues):
    def __init__(self, gram: BlendGram, card: Card, precisions: list[type]) -> None:
        self._parts = [DeviceValues.of(part, card, precisions) for part in gram.parts]
        self._weights = [float(weight) for weight in gram.weights]
        self._join = cupy.multiply if gram.is_product else cupy.add
        self.cycles = sum(part.cycles for part in self._parts)
        self.block_bytes = self.product_bytes = 16 + max(part.block_bytes for part in self._parts)

    def block(self, rows: Indices, columns: Indices, real: type) -> DeviceArray:
        parts = zip(self._parts, self._weights, strict=True)
        return reduce(self._join, (w * part.block(rows, columns, real) for part, w in parts))

    def product(self, rows: Indices, columns: Indices, coef: Reals) -> DeviceArray:
        terms = self.block(rows, columns, coef.dtype.type) * cupy.asarray(coef)
        return terms.sum(axis=1, dtype=np.float64)
