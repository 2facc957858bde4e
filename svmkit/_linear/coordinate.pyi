from svmkit._data.features import Features
from svmkit._typing import Floats, Indices

class Sweeper:
    def unshrink(self) -> None: ...
    def sweep(self, goal: float, most_visits: int) -> tuple[int, float]: ...

class Box(Sweeper):
    def __init__(
        self,
        features: Features,
        x: Floats,
        w: Floats,
        target: Floats,
        lower: Floats | float,
        upper: Floats | float,
        ridge: Floats | float,
        epsilon: Floats | float,
    ) -> None: ...

class Simplex(Sweeper):
    def __init__(
        self, features: Features, x: Floats, w: Floats, labels: Indices, cost: Floats
    ) -> None: ...
