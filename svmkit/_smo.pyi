from svmkit._gram.kernel_rows import KernelRows
from svmkit._qp.variables import Variables

class WorkingSet:
    squared_rounding: float
    def __init__(self, variables: Variables, kernel_rows: KernelRows, leeway: float) -> None: ...
    def take_steps(self, goal: float, limit: int, effort: float) -> tuple[int, float]: ...
