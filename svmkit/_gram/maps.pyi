from enum import IntEnum

from svmkit._data.rows import RowSet
from svmkit._gram.panel import Pairing
from svmkit._typing import Floats, Indices, Reals

FAR_FLOAT32: float
FAR_FLOAT64: float

class Shape(IntEnum):
    LINEAR = ...
    POWER = ...
    GAUSSIAN = ...
    LAPLACIAN = ...
    TANH = ...
    COSINE = ...
    TANIMOTO = ...
    WAVE = ...

class VectorPairing(Pairing):
    def __init__(
        self,
        targets: RowSet,
        sources: RowSet,
        target_terms: Floats,
        source_terms: Floats,
        shape: Shape,
        scale: float,
        offset: float,
        degree: int,
    ) -> None: ...

def map_products(
    pairing: VectorPairing, rows: Indices, products: Reals, out: Reals, start: int, stop: int
) -> None: ...
