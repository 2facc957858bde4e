"""Evaluates a model on new samples, a chunk at a time, on all cores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.utils import assert_all_finite

from svmkit._data.collection import count, take
from svmkit._gram.base import Gram
from svmkit._model import dag, packed
from svmkit._model.expansion import KernelExpansion
from svmkit._model.schemes import Scheme
from svmkit._model.weights import DenseWeights, SparseWeights, laid_out
from svmkit._plan.prediction import FEW_SAMPLES, ModelSizes, dag_samples, linear_chunk
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Mask, Matrix
from svmkit.kernels._supplied import Function

_FLOAT32_ERROR = 2.0**-23
_ALL = slice(None)


class Predictor(ABC):
    """The margins of X, of shape (n_models, n_samples), which exist for one chunk per thread."""

    def __init__(
        self, X: Collection, workers: Workers, chunk_size: int, is_thread_safe: bool = True
    ) -> None:
        self.X = X
        self.workers = workers
        self.chunk_size = chunk_size
        self.is_thread_safe = is_thread_safe

    def __enter__(self) -> Self:
        self.workers.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self.workers.__exit__(*exception)

    @abstractmethod
    def margins(self, chunk: slice) -> Floats:
        """Return the float64 margins of a few samples, in either order in memory."""

    def evaluate(self, reduce: Callable[[Floats], np.ndarray]) -> np.ndarray:
        """Return `reduce` of the margins, transposed so that samples come first."""
        return self._in_chunks(lambda chunk: reduce(self._finite_margins(chunk)).T)

    def by_chunk(self, reduce: Callable[[Floats], Matrix]) -> list[Matrix]:
        """Return `reduce` of each chunk's margins, for results that are no dense array."""
        return self._map(lambda chunk: reduce(self._finite_margins(chunk)))

    def labels(self, scheme: Scheme, break_ties: bool = False) -> Indices:
        """Return the class index of each sample."""
        return self.evaluate(lambda margins: scheme.labels(margins, break_ties))

    def _finite_margins(self, chunk: slice) -> Floats:
        return _finite(self.margins(chunk))

    def _samples(self, chunk: slice) -> Collection:
        return self.X if chunk is _ALL else take(self.X, chunk)

    def _in_chunks(self, function: Callable[[slice], np.ndarray]) -> np.ndarray:
        n = count(self.X)
        if n <= self.chunk_size:
            return np.ascontiguousarray(function(_ALL))
        held: dict[str, np.ndarray] = {}

        def work(chunk: slice) -> None:
            part = function(chunk)
            out = held.setdefault("out", np.empty((n, *part.shape[1:]), part.dtype))
            out[chunk] = part

        self._map(work)
        return held["out"]

    def _map[Result](self, function: Callable[[slice], Result]) -> list[Result]:
        n = count(self.X)
        if n <= self.chunk_size:
            return [function(_ALL)]
        step = math.ceil(n / math.ceil(n / self.chunk_size))
        chunks = [slice(first, first + step) for first in range(0, n, step)]
        return self.workers.map(function, chunks, at_once=None if self.is_thread_safe else 1)


class LinearPredictor(Predictor):
    """margins = weights @ X' + intercept.

    The samples need not have been searched for NaN, which would take as long: it shows in the
    margins.
    """

    def __init__(
        self, weights: Matrix | SparseWeights, intercept: Floats, X: Matrix, workers: Workers
    ) -> None:
        n_models, n_features = weights.shape
        stored = X.nnz // X.shape[0] if sparse.issparse(X) else n_features
        super().__init__(X, workers, linear_chunk(n_models, stored))
        weights = laid_out(weights)
        self.weights = weights if isinstance(weights, SparseWeights) else DenseWeights(weights)
        self.weights.prepare(X)
        self.intercept = np.ascontiguousarray(intercept)

    def margins(self, chunk: slice) -> Floats:
        return self.weights.margins(self.X, chunk, self.intercept, self.workers).T

    def _finite_margins(self, chunk: slice) -> Floats:
        margins = self.margins(chunk)
        is_finite = _are_finite(margins)
        if not is_finite or isinstance(self.weights, SparseWeights):  # these skip some features
            samples = self._samples(chunk)
            if not _are_finite(samples.data if sparse.issparse(samples) else samples):
                assert_all_finite(samples, input_name="X")
        return margins if is_finite else _finite(margins)


class KernelPredictor(Predictor):
    """Computes each basis vector's kernel value once per sample, however many models use it.

    Labels come from float32 values first; samples within their error of a boundary are redone.
    """

    def __init__(self, model: KernelExpansion, X: Collection, workers: Workers) -> None:
        # Samples may be converted to the form of dense vectors.
        is_dense = isinstance(model.vectors, np.ndarray) and model.vectors.ndim == 2
        n_features = model.vectors.shape[1] if is_dense else 0
        self.sizes = ModelSizes(len(model.intercept), model.size, n_features)
        super().__init__(X, workers, self.sizes.chunk, not isinstance(model.kernel, Function))
        self.model = model
        self.basis = model.basis
        if model.size:
            self.basis.sources  # noqa: B018  # laid out once, before the threads ask for it
        self._errors: Floats | None = None

    def margins(self, chunk: slice) -> Floats:
        X = self._samples(chunk)
        model = self.model
        n = count(X)
        if not model.size:
            return np.repeat(model.intercept[:, None], n, axis=1)
        if n > FEW_SAMPLES:
            gram = self.basis.against(X, self.workers)
            return model.margins(gram, np.arange(n), self.basis.indices, float32=False)
        margins = model.weighted_sums(model.coef, self.basis.values_of_few(X, self.workers))
        margins += model.intercept[:, None]
        return margins

    def labels(self, scheme: Scheme, break_ties: bool = False) -> Indices:
        basis = self.basis
        walks = scheme.name == "dag" and self.model.class_bounds is not None
        is_few = min(count(self.X), self.chunk_size) <= FEW_SAMPLES
        if not self.model.size or (is_few and not walks):
            return super().labels(scheme, break_ties)
        if walks:  # which evaluates one model for each class that it drops
            self.sizes = self.sizes._replace(n_models=len(self.model.coef))
            self.chunk_size = self.sizes.chunk

        def label(gram: Gram, samples: Indices, float32: bool) -> tuple[Indices, Mask | None]:
            if walks:
                return self._walk(gram, samples, float32)
            margins = self.model.margins(gram, samples, basis.indices, float32)
            if not float32:
                return scheme.labels(_finite(margins), break_ties), None
            slack = np.outer(self._error_sizes(gram), gram.noise_scale(samples))
            with np.errstate(invalid="ignore"):
                is_sure = scheme.is_sure(margins, slack, break_ties)
                is_sure &= np.isfinite(margins).all(axis=0)
                return scheme.labels(margins, break_ties), is_sure

        def label_chunk(chunk: slice) -> Indices:
            X = self._samples(chunk)
            gram = basis.against(X, self.workers)
            samples = np.arange(count(X))
            float32 = self.sizes.labels_in_float32(len(samples)) and gram.costs.allows_float32
            labels, sure = label(gram, samples, float32)
            if sure is not None and not sure.all():
                labels[~sure] = label(gram, samples[~sure], float32=False)[0]
            return labels

        return self._in_chunks(label_chunk)

    def _error_sizes(self, gram: Gram) -> Floats:
        """Each model's float32 error, per unit of a sample's noise scale."""
        if self._errors is None:
            scale = gram.transposed().noise_scale(np.arange(self.model.size))[None]
            sizes = np.abs(self.model.coef)
            total = self.model.weighted_sums(sizes, scale)[:, 0]
            squares = self.model.weighted_sums(np.square(sizes, out=sizes), scale**2)[:, 0]
            # Errors that all agree add up to the sum; that takes a thousand copies of one vector.
            self._errors = _FLOAT32_ERROR * np.minimum(total, 32 * np.sqrt(squares))
        return self._errors

    @cached_property
    def _float32_coef(self) -> np.ndarray:
        return self.model.coef.astype(np.float32)

    def _walk(self, gram: Gram, samples: Indices, float32: bool) -> tuple[Indices, Mask | None]:
        model = self.model
        vectors = self.basis.indices
        by_sample = gram.transposed()
        coef = self._float32_coef if float32 else np.ascontiguousarray(model.coef)
        sizes = self._error_sizes(gram) if float32 else np.ones(len(model.intercept))
        step = dag_samples(model.size)
        tables = packed.lookup(len(model.bounds) - 1)

        def walk(first: int) -> tuple[Indices, Floats]:
            block = by_sample.block(vectors, samples[first : first + step], float32)
            return dag.walk(block, coef, model.intercept, model.bounds, sizes, *tables)

        at_once = None if self.is_thread_safe else 1
        parts = self.workers.map(walk, range(0, len(samples), step), at_once)
        labels, clearance = (np.concatenate(part) for part in zip(*parts, strict=True))
        if float32:
            return labels, clearance > gram.noise_scale(samples)
        _finite(clearance)
        return labels, None


def _are_finite(values: Floats) -> bool:
    return np.count_nonzero(np.isfinite(values)) == values.size  # `all` has more overhead


def _finite(margins: Floats) -> Floats:
    if not _are_finite(margins):
        raise ValueError(
            "The decision values overflow float64: X holds far larger values than the data that "
            "the model was fitted on."
        )
    return margins
