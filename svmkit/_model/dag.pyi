from svmkit._typing import Floats, Indices, Reals

def walk(
    kernel: Reals, coef: Reals, intercept: Floats, bounds: Indices, sizes: Floats
) -> tuple[Indices, Floats]: ...
