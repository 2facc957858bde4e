from svmkit._gram.panel import Pairing
from svmkit._gram.stored import Stored
from svmkit._typing import Floats, Indices, Reals

class Lines: ...

class ReadyLines(Lines):
    def __init__(self, block: Reals) -> None: ...

class ComputedLines(Lines):
    def __init__(
        self,
        pairing: Pairing,
        members: Indices,
        diagonal: Floats,
        single: bool,
        recycled: list[object],
    ) -> None: ...

class GatheredLines(Lines):
    def __init__(
        self,
        stored: Stored,
        members: Indices,
        diagonal: Floats,
        single: bool,
        recycled: list[object],
    ) -> None: ...
