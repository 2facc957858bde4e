"""Names for the types that the layers exchange."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

type Floats = NDArray[np.float64]
type Reals = NDArray[np.floating[Any]]  # float32 or float64
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]
# Code tells the forms of these two apart by `issparse` and `hasattr`, which narrow no type.
type Matrix = Any  # a two-dimensional NumPy array or a SciPy CSR matrix
type Collection = Any  # a `Matrix`, a data frame, or a sequence of any samples

# What users pass.
type MatrixLike = ArrayLike | sparse.sparray | sparse.spmatrix
type Vector = ArrayLike  # a value for each sample
type KernelFunction = Callable[[Collection, Collection], Matrix]
type ClassWeight = Mapping[Hashable, float] | Literal["balanced"] | None
type Seed = int | np.random.RandomState | None
type Gamma = float | Literal["scale", "auto"]
type PenaltyName = Literal["l2", "l1", "elasticnet", "support_features", "relevance_features"]
type Device = Literal["cpu", "cuda"]
type SchemeName = Literal["ovo", "ovr", "dag", "ovo_margin"]
