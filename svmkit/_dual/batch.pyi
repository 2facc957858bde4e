from svmkit._typing import Floats, Indices, Reals

class Batch:
    def __init__(
        self, left: Reals, cross: Reals, right: Reals, runs: Indices, noise: Floats, width: int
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
    ) -> tuple[Floats, Floats, Floats]: ...
