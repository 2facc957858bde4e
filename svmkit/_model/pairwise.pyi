import numpy as np

from svmkit._typing import Floats, Indices

def join(
    sums: Floats, offset: Indices, against_later: Indices, against_earlier: Indices
) -> Floats: ...
def per_class(
    for_first: np.ndarray, for_last: np.ndarray, firsts: Indices, lasts: Indices, k: int
) -> Floats: ...
def couple(wins: Floats, k: int, least: float) -> Floats: ...
