from svmkit._data.features import Features
from svmkit._typing import Floats

def minimise(
    features: Features,
    target: Floats,
    cost: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    n_penalised: int,
    most_steps: int,
) -> Floats | None: ...
