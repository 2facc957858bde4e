import numpy as np

from svmkit._typing import Floats, Indices

def dense(X: Floats, weights: Floats, intercept: Floats, out: Floats, step: int) -> None: ...
def sparse(
    indptr: np.ndarray, indices: np.ndarray, data: Floats, weights: Floats, intercept: Floats
) -> Floats: ...
def both_sparse(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: Floats,
    starts: Indices,
    models: np.ndarray,
    weights: Floats,
    intercept: Floats,
) -> Floats: ...
def plain(coef: Floats, values: Floats) -> Floats: ...
def packed(coef: Floats, values: Floats, bounds: Indices) -> Floats: ...
