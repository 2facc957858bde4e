"""What the kernels of vectors share. Each is an inner product, and then an elementwise map."""

import math
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from svmkit import _validation as rules
from svmkit._data.collection import count
from svmkit._data.layout import RowSums, densified_if_cheap, variance
from svmkit._gram.base import Gram, Sources
from svmkit._gram.maps import FAR_FLOAT32, FAR_FLOAT64
from svmkit._gram.tiled import TiledSources
from svmkit._gram.vector import Formula, VectorSources
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Gamma, Indices, Matrix
from svmkit.kernels._algebra import Kernel, KernelInput
from svmkit.kernels._columns import Columns, column_indices, take_columns

# The share of samples that may be so far out that their values are redone from differences, which
# is slower than float64 throughout.
_MOST_FAR_SAMPLES = 0.03


class VectorKernel(Kernel):
    """A subclass gives its `_formula`, and overrides what differs from the linear kernel.

    A sample's *size* is its inner product with itself, times the formula's scale. Arrays of sizes,
    and the results that follow from them, have shape (n_samples,).
    """

    _rules: ClassVar = {**rules.KERNEL_RULES, "gamma": rules.KERNEL_RULES["gamma"] | rules.NONE}
    #: Whether a shift of all samples leaves the values as they are.
    _is_shift_invariant: ClassVar[bool] = False
    _is_of_vectors = True

    def __init__(self, *, columns: Columns = None) -> None:
        self.columns = columns

    @property
    def _reads_objects(self) -> bool:
        return False

    @property
    def _formula(self) -> Formula:
        raise NotImplementedError

    def _terms(self, sizes: Floats) -> Floats:
        """Return what the map needs to know of each sample."""
        return sizes

    def _diagonal(self, sizes: Floats) -> Floats:
        return np.ones(len(sizes))

    def _magnitude(self, sizes: Floats) -> Floats:
        """Return the size of the terms that make up each sample's values."""
        return np.ones(len(sizes))

    def _noise_scale(self, sizes: Floats, growth: float, float32: bool) -> Floats:
        """Return `Gram.noise_scale`, if an inner product is off by `growth` roundings.

        The constant is for the map, and for the sums within a tile.
        """
        return np.sqrt((6 + growth) * self._magnitude(sizes))

    def _suits_float32(self, sides: list[Floats]) -> bool:
        """Whether float32 has the range and the digits for the sizes of targets and sources."""
        return all(1e-9 < self._magnitude(sizes.max(keepdims=True))[0] < 1e12 for sizes in sides)

    def _check_domain(self, X: Matrix) -> None:
        """Raise if the kernel is not defined for these samples."""

    def _resolved_parameters(self, data: KernelInput) -> dict[str, Any]:
        parameters: dict[str, Any] = vars(self) | {"columns": column_indices(self.columns, data)}
        if "gamma" in parameters:
            parameters["gamma"] = self._resolved_gamma(parameters, data)
        for name, kind in ("degree", int), ("coef0", float):
            if name in parameters:
                parameters[name] = kind(parameters[name])
        return parameters

    def _resolved_gamma(self, parameters: dict[str, Any], data: KernelInput) -> float:
        gamma = parameters["gamma"]
        if gamma not in ("scale", "auto", None):
            return float(gamma)
        X = data.X
        is_matrix = sparse.issparse(X) or (isinstance(X, np.ndarray) and X.dtype.kind == "f")
        if parameters["columns"] is not None or not is_matrix:
            X = _vectors(X, parameters["columns"])
        if gamma != "scale":
            return 1 / X.shape[1]
        if data.sample_weight is None:
            raise ValueError(
                "gamma='scale' depends on the training samples, so it cannot be used in "
                "kernel(X, Y). Give gamma as a number."
            )
        samples = data.sample_weight.nonzero()[0]
        with np.errstate(over="ignore", invalid="ignore"):
            rows = data.row_sums if X is data.X and data.row_sums else RowSums()
            spread = variance(X, samples, data.sample_weight[samples], rows)
        if not math.isfinite(spread):
            raise ValueError("The variance of X overflows float64. Scale the features.")
        return 1 / (X.shape[1] * self._in_distance_units(spread)) if spread else 1.0

    def _in_distance_units(self, variance: float) -> float:
        return variance

    def _gram(self, X: Collection, samples: Indices, workers: Workers, centred: bool) -> Gram:
        if self.columns is not None:
            return super()._gram(X, samples, workers, centred)
        sources = VectorSources(self, X, samples, centred=centred and self._is_linear)
        return sources.training_gram(samples, workers)

    def _sources(self, vectors: Collection) -> Sources:
        if self.columns is not None:
            return super()._sources(vectors)
        return VectorSources(self, densified_if_cheap(vectors), np.arange(count(vectors)))

    def _as_part(self, X: Collection, samples: Indices) -> TiledSources:
        return VectorSources(self, X, samples, lambda table: _vectors(table, self.columns))


class RadialKernel(VectorKernel):
    """A kernel that falls with a distance. Its map is given minus the scaled distance, halved."""

    _is_shift_invariant: ClassVar[bool] = True

    def __init__(self, gamma: Gamma | None = None, *, columns: Columns = None) -> None:
        self.gamma: Any = gamma
        self.columns = columns

    def _exponential(self, metric: str) -> Formula:
        """Return the formula of exp(-gamma * distance), as a power of 2."""
        return Formula("gaussian", 2 * self.gamma * math.log2(math.e), metric, negligible=-64)

    def _terms(self, sizes: Floats) -> Floats:
        return sizes / 2

    def _noise_scale(self, sizes: Floats, growth: float, float32: bool) -> Floats:
        far = FAR_FLOAT32 if float32 else FAR_FLOAT64
        return np.sqrt(12 + growth * np.minimum(sizes, 2 * far))

    def _suits_float32(self, sides: list[Floats]) -> bool:
        return all(
            np.count_nonzero(sizes > 2 * FAR_FLOAT32) <= _MOST_FAR_SAMPLES * len(sizes)
            for sizes in sides
        )


def _vectors(X: Collection, columns: Columns) -> Matrix:
    """Return these columns as checked numbers, from a matrix or from a table with text."""
    X = take_columns(X, columns)
    if not (isinstance(X, np.ndarray) and X.dtype in (np.float64, np.float32) and X.ndim == 2):
        X = rules.canonical(check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32]))
    elif not np.isfinite(X).all():
        raise ValueError("Input X contains NaN or infinity.")
    X = densified_if_cheap(X)
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
