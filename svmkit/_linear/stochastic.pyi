from svmkit._data.features import Features
from svmkit._typing import Floats, Indices

def take_steps(
    features: Features,
    order: Indices,
    positive_in: Indices,
    own_weights: Floats,
    other_weights: Floats,
    penalty: float,
    size: float,
    has_intercept: bool,
    steps: float,
    current: Floats,
    average: Floats,
) -> None: ...
def losses_and_errors(
    z: Floats, positive_in: Indices, own_weights: Floats, other_weights: Floats
) -> tuple[float, float]: ...
