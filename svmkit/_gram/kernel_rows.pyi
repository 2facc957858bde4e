from svmkit._gram.panel import Pairing
from svmkit._gram.stored import Stored
from svmkit._typing import Floats, Indices, Reals

class KernelRows: ...

class BlockRows(KernelRows):
    def __init__(self, block: Reals) -> None: ...

class ComputedRows(KernelRows):
    def __init__(
        self,
        pairing: Pairing,
        members: Indices,
        diagonal: Floats,
        float32: bool,
        recycled: list[object],
    ) -> None: ...

class GatheredRows(KernelRows):
    def __init__(
        self,
        stored: Stored,
        members: Indices,
        diagonal: Floats,
        float32: bool,
        recycled: list[object],
    ) -> None: ...
