from typing import Any

import numpy as np
from numpy.typing import NDArray

from svmkit._typing import Floats, Indices, Reals

class RowSet:
    arrays: tuple[Any, ...]  # if dense, the matrix and the centre
    squared_norms: Floats
    longest_row: int
    n_features: int
    per_row: float
    is_sparse: bool
    @staticmethod
    def dense(matrix: Reals, centre: Floats) -> RowSet: ...
    @staticmethod
    def sparse(
        data: Floats, indices: NDArray[np.int32], indptr: Indices, n_features: int
    ) -> RowSet: ...
    @property
    def centre(self) -> Floats: ...
    def stored(self, part: slice) -> Reals: ...
    def absolute_norms(self) -> Floats: ...

def compress(dense: RowSet) -> RowSet: ...
