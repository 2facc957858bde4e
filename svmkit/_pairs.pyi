from svmkit._typing import Floats, Indices, Reals

class PairSolver:
    def __init__(
        self,
        squares: Floats,
        bounds: Indices,
        weights: Floats,
        noise_scale: Floats,
        folds: Indices,
        n_folds: int,
        C: float,
        nu: float,
        tol: float,
        polish: float,
        polish_up_to: int,
    ) -> None: ...
    def solve(
        self, own: int, start: int, stop: int, cross: Reals
    ) -> tuple[Floats, Floats, Floats]: ...
