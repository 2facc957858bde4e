from enum import IntEnum

from svmkit._gram.rows import RowSet

FAR_SINGLE: float
FAR_DOUBLE: float

class Shape(IntEnum):
    LINEAR = ...
    POWER = ...
    GAUSSIAN = ...
    TANH = ...

class Pairing:
    def __init__(
        self,
        targets: RowSet,
        sources: RowSet,
        shape: Shape,
        scale: float,
        offset: float,
        degree: int,
    ) -> None: ...
