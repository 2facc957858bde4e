from svmkit._data.rows import RowSet
from svmkit._gram.panel import Pairing
from svmkit._gram.vector import Formula
from svmkit._typing import Floats, Indices, Reals

FAR_FLOAT32: float
FAR_FLOAT64: float

class VectorPairing(Pairing):
    def __init__(
        self,
        targets: RowSet,
        sources: RowSet,
        target_terms: Floats,
        source_terms: Floats,
        formula: Formula,
    ) -> None: ...

def map_products(
    pairing: VectorPairing, samples: Indices, products: Reals, out: Reals, start: int, stop: int
) -> None: ...
