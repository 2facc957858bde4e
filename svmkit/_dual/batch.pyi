from svmkit._gram.kernel_rows import KernelRows
from svmkit._typing import Floats, Indices, Reals

class RunRows(KernelRows):
    def __init__(
        self, left: Reals, cross: Reals, right: Reals, runs: Indices, width: int
    ) -> None: ...

class Batch:
    def __init__(
        self,
        kernel_rows: KernelRows,
        noise: Floats,
        epsilon: float = 0,
        shrinks: bool = False,
        recycled: list[object] | None = None,
    ) -> None: ...
    def solve(
        self,
        target: Floats,
        lower: Floats,
        upper: Floats,
        start: Floats,
        fixes_both_sums: bool,
        goal: Floats,
        aim: Floats,
        known: Floats | None = None,
        leeway: float = 0,
    ) -> tuple[Floats, Floats, Floats]: ...
