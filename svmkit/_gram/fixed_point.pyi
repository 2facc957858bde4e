import numpy as np

from svmkit._gram.kernel_rows import KernelRows
from svmkit._typing import Floats, Indices, Reals

STEP: float
PANEL_COLUMNS: int

def store(
    matrix: np.ndarray, block: Reals, rows: Indices, column: int, is_mirrored: np.ndarray
) -> None: ...
def accumulate(
    panels: np.ndarray, rows: Indices, coef: Reals, level: float, out: Reals
) -> None: ...

class FixedPointRows(KernelRows):
    def __init__(
        self, matrix: np.ndarray, members: Indices, diagonal: Floats, recycled: list[object]
    ) -> None: ...
