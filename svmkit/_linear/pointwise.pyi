from svmkit._typing import Floats, Indices

def scalar_duals(
    z: Floats, target: Floats, stiffness: Floats, lower: Floats, upper: Floats, epsilon: float
) -> tuple[Floats, Floats]: ...
def scalar_slope(
    z: Floats,
    target: Floats,
    stiffness: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    direction: Floats,
    size: float,
) -> float: ...
def scalar_values(
    z: Floats,
    target: Floats,
    cost: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    squared: bool,
    beta: Floats,
) -> tuple[float, float]: ...
def scalar_robust_values(
    z: Floats,
    target: Floats,
    cost: Floats,
    lower: Floats,
    upper: Floats,
    epsilon: float,
    squared: bool,
    beta: Floats,
    constant: float,
    largest_cost: float,
    largest_error: float,
    largest_departure: float,
    rounding: float,
) -> tuple[float, float, float]: ...
def simplex_duals(
    z: Floats, labels: Indices, cost: Floats, anchor: Floats, widths: Floats
) -> tuple[Floats, Floats]: ...
def simplex_slope(
    z: Floats,
    labels: Indices,
    cost: Floats,
    anchor: Floats,
    widths: Floats,
    direction: Floats,
    size: float,
) -> float: ...
def simplex_values(
    z: Floats, labels: Indices, cost: Floats, beta: Floats
) -> tuple[Floats, Floats]: ...
