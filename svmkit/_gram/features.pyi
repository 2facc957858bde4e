from svmkit._gram.rows import RowSet
from svmkit._typing import Floats, Indices

class Features:
    source: RowSet
    members: Indices
    bias: float
    n_rows: int
    n_intercepts: int
    split: int
    width: int
    def __init__(
        self, source: RowSet, members: Indices, bias: float, n_intercepts: int, split: int
    ) -> None: ...
    def multiply(self, w: Floats, out: Floats, start: int, stop: int) -> None: ...
    def combine(self, coef: Floats, out: Floats, start: int, stop: int) -> None: ...
    def add_squares(self, weights: Floats, out: Floats, start: int, stop: int) -> None: ...
    def add_outer(self, weights: Floats, out: Floats, start: int, stop: int) -> None: ...
