from svmkit._typing import Floats, Indices, Reals

def walk(
    kernel: Reals,
    coef: Reals,
    intercept: Floats,
    bounds: Indices,
    sizes: Floats,
    offset: Indices,
    against_later: Indices,
    against_earlier: Indices,
) -> tuple[Indices, Floats]: ...
