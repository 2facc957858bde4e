from svmkit._data.features import Features
from svmkit._typing import Floats, Indices

class Sweeper:
    violation: float
    gap: float
    def follow_intercepts(self, inertia: float, centres: Floats) -> None: ...
    def sweep(
        self, most_visits: int, violation: float = -1, gap: float = -1
    ) -> tuple[int, bool]: ...
    def shrink(self, z: Floats, slack: float) -> None: ...
    def unshrink(self, z: Floats) -> None: ...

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
