"""Evaluates a model on new rows, a chunk at a time, on all cores."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from svmkit._data.collection import count, take
from svmkit._data.layout import MANY_FEATURES, only_columns
from svmkit._gram.base import Gram
from svmkit._gram.binding import Basis
from svmkit._model import dag
from svmkit._model.expansion import Expansion
from svmkit._model.schemes import Scheme
from svmkit._threads import Workers
from svmkit._typing import Floats, Indices, Mask, Matrix

_CHUNK_BYTES = 16 << 20
_SINGLE_FROM_VALUES = 100_000
_SINGLE_ERROR = 2.0**-23


class Predictor(ABC):
    """Margins have one line per machine, and exist for only one chunk of rows per thread."""

    def __init__(self, workers: Workers, chunk_rows: int, thread_safe: bool = True) -> None:
        self.workers = workers
        self.chunk_rows = chunk_rows
        self.thread_safe = thread_safe

    @abstractmethod
    def margins(self, chunk: Any) -> Floats:
        """Return the float64 margins of a few rows."""

    def evaluate(self, X: Any, reduce: Callable[[Floats], np.ndarray]) -> np.ndarray:
        """Return `reduce` of the margins, transposed so that rows of data come first."""
        return self._in_chunks(X, lambda chunk: reduce(_finite(self.margins(chunk))).T)

    def labels(self, X: Any, scheme: Scheme, break_ties: bool = False) -> Indices:
        """Return the class index of each row."""
        return self.evaluate(X, lambda margins: scheme.labels(margins, break_ties))

    def _in_chunks(self, X: Any, function: Callable[[Any], np.ndarray]) -> np.ndarray:
        n = count(X)
        step = self.chunk_rows
        if n <= step:
            return np.ascontiguousarray(function(X))
        step = math.ceil(n / math.ceil(n / step))
        held: dict[str, np.ndarray] = {}

        def work(first: int) -> None:
            part = function(take(X, slice(first, first + step)))
            out = held.setdefault("out", np.empty((n, *part.shape[1:]), part.dtype))
            out[first : first + step] = part

        self.workers.map(work, range(0, n, step), at_once=None if self.thread_safe else 1)
        return held["out"]


class LinearPredictor(Predictor):
    """margins = weights @ X' + intercept, in chunks sized for rows like those of `X`.

    The rows need not have been searched for NaN, which would take as long: it shows in the margins.
    """

    def __init__(self, weights: Matrix, intercept: Floats, X: Matrix, workers: Workers) -> None:
        n_machines, n_features = weights.shape
        per_row = 32 * n_machines + (
            8 * X.nnz // X.shape[0] if sparse.issparse(X) else 8 * n_features
        )
        super().__init__(
            workers, max(16, _CHUNK_BYTES // (1 if sparse.issparse(X) else 4) // per_row)
        )
        if sparse.issparse(weights) and 8 * n_machines * n_features < _CHUNK_BYTES:
            weights = weights.toarray()
        self.columns: Indices | None = None
        if sparse.issparse(weights) and sparse.issparse(X) and n_features > MANY_FEATURES:
            self.columns = np.unique(weights.indices)  # or the product would take memory for all
            weights = only_columns(weights, self.columns)
        self.weights = weights.T
        self.intercept = intercept
        if sparse.issparse(X) and not sparse.issparse(weights) and X.shape[0] > self.chunk_rows:
            self.weights = np.ascontiguousarray(weights.T)  # or each chunk would copy them

    def margins(self, chunk: Any) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            used = chunk if self.columns is None else only_columns(chunk, self.columns)
            products = used @ self.weights
        dense = products.toarray() if sparse.issparse(products) else products
        if sparse.issparse(self.weights) or not np.isfinite(dense).all():
            assert_all_finite(chunk, input_name="X")
        return np.add(dense.T, self.intercept[:, None], order="C")


class KernelPredictor(Predictor):
    """Computes each basis vector's kernel value once per row, however many machines use it.

    Labels come from float32 values first; rows within their error of a boundary are redone.
    """

    def __init__(self, model: Expansion, basis: Basis | None, workers: Workers) -> None:
        # Rows may be converted to the form of dense vectors.
        dense = isinstance(model.vectors, np.ndarray) and model.vectors.ndim == 2
        per_row = 32 * len(model.intercept) + (8 * model.vectors.shape[1] if dense else 0)
        rows = min(max(_CHUNK_BYTES // max(per_row, 1), 32), 8192)  # one class has no margins
        super().__init__(workers, rows, thread_safe=not callable(model.kernel))
        self.model = model
        self.basis = basis
        self._sizes: Floats | None = None

    def margins(self, chunk: Any) -> Floats:
        if self.basis is None:
            return np.repeat(self.model.intercept[:, None], count(chunk), axis=1)
        gram = self.basis.against(chunk, self.workers)
        rows = np.arange(count(chunk))
        return self.model.margins(gram, rows, self.basis.sources, float32=False)

    def labels(self, X: Any, scheme: Scheme, break_ties: bool = False) -> Indices:
        basis = self.basis
        if basis is None:
            return super().labels(X, scheme, break_ties)
        walks = scheme.name == "dag" and self.model.class_bounds is not None

        def label(gram: Gram, rows: Indices, float32: bool) -> tuple[Indices, Mask | None]:
            if walks:
                return self._walk(gram, rows, float32)
            margins = self.model.margins(gram, rows, basis.sources, float32)
            if not float32:
                return scheme.labels(_finite(margins), break_ties), None
            slack = np.outer(self._error_sizes(gram), gram.noise_scale(rows))
            with np.errstate(invalid="ignore"):
                is_sure = scheme.is_sure(margins, slack, break_ties)
                return scheme.labels(margins, break_ties), is_sure & np.isfinite(margins).all(
                    axis=0
                )

        def label_chunk(chunk: Any) -> Indices:
            gram = basis.against(chunk, self.workers)
            rows = np.arange(count(chunk))
            float32 = len(rows) * self.model.size > _SINGLE_FROM_VALUES and gram.allows_float32
            labels, sure = label(gram, rows, float32)
            if sure is not None and not sure.all():
                labels[~sure] = label(gram, rows[~sure], float32=False)[0]
            return labels

        return self._in_chunks(X, label_chunk)

    def _error_sizes(self, gram: Gram) -> Floats:
        """Each machine's float32 error, per unit of a row's noise scale."""
        if self._sizes is None:
            scale = gram.transposed().noise_scale(np.arange(self.model.size))
            terms = np.abs(self.model.coef) * scale
            # Errors that all agree add up to the sum; that takes a thousand copies of one vector.
            spread = 32 * np.sqrt(np.abs(self.model.machine_totals(terms * terms)))
            self._sizes = _SINGLE_ERROR * np.minimum(self.model.machine_totals(terms), spread)
        return self._sizes

    @cached_property
    def _float32_coef(self) -> np.ndarray:
        return self.model.coef.astype(np.float32)

    def _walk(self, gram: Gram, rows: Indices, float32: bool) -> tuple[Indices, Mask | None]:
        assert self.basis is not None
        model = self.model
        vectors = self.basis.sources
        by_row = gram.transposed()
        coef = self._float32_coef if float32 else np.ascontiguousarray(model.coef)
        sizes = self._error_sizes(gram) if float32 else np.ones(len(model.intercept))
        step = int(np.clip(_CHUNK_BYTES // (8 * model.size), 8, 256))

        def walk(first: int) -> tuple[Indices, Floats]:
            block = by_row.block(vectors, rows[first : first + step], float32)
            return dag.walk(block, coef, model.intercept, model.bounds, sizes)

        at_once = None if self.thread_safe else 1
        parts = self.workers.map(walk, range(0, len(rows), step), at_once)
        labels, clearance = (np.concatenate(part) for part in zip(*parts, strict=True))
        if float32:
            return labels, clearance > gram.noise_scale(rows)
        _finite(clearance)
        return labels, None


def _finite(margins: Floats) -> Floats:
    if not np.isfinite(margins).all():
        raise ValueError(
            "The decision values overflow float64: X holds far larger values than the data that "
            "the model was fitted on."
        )
    return margins
