"""Names for the types that the layers exchange."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]  # float32 or float64
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# Code tells the forms of these two apart by `issparse` and `hasattr`, which narrow no type.
Matrix: TypeAlias = Any  # a two-dimensional NumPy array or a SciPy CSR matrix
Collection: TypeAlias = Any  # a `Matrix`, a data frame, or a sequence of any samples

# What users pass.
MatrixLike: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix
Vector: TypeAlias = ArrayLike  # a value for each sample
KernelFunction: TypeAlias = Callable[[Collection, Collection], Matrix]
ClassWeight: TypeAlias = Mapping[Hashable, float] | Literal["balanced"] | None
Seed: TypeAlias = int | np.random.RandomState | None
Gamma: TypeAlias = float | Literal["scale", "auto"]
Device: TypeAlias = Literal["cpu", "cuda"]
SchemeName: TypeAlias = Literal["ovo", "ovr", "dag", "ovo_margin"]
