"""The kernel matrix as F F', by pivoted Cholesky."""

import math

import numpy as np

from svmkit._data.rows import RowSet
from svmkit._gram.base import Gram
from svmkit._monitor import Monitor
from svmkit._typing import Floats, Indices


def factorise(
    gram: Gram, samples: Indices, rank: int, box: float, monitor: Monitor
) -> RowSet | None:
    """Return F, unless `rank` columns miss too much for coefficients `box`, or time runs out."""
    residual = gram.diagonal(samples)
    sizes = np.maximum(residual, np.median(np.abs(residual)) + 1e-300)
    columns = np.zeros((rank, len(samples)))
    for count in range(rank):
        missed = residual / sizes
        pivot = int(missed.argmax())
        is_hopeless = rank < min(4 * count, len(samples)) and missed[pivot] > 0.02
        is_indefinite = missed.min() < -1e-9
        if is_hopeless or is_indefinite or monitor.report(math.inf, 0, 0):
            return None
        if missed[pivot] <= 1e-14:
            return _as_rows(columns[: max(count, 1)])
        kernel_row = gram.block(samples, samples[pivot : pivot + 1], float32=False)[0]
        kernel_row -= columns[:count, pivot] @ columns[:count]
        columns[count] = kernel_row / np.sqrt(residual[pivot])
        residual -= columns[count] ** 2
    return _as_rows(columns) if rank == len(samples) or residual.max() * box < 0.1 else None


def _as_rows(columns: Floats) -> RowSet:
    return RowSet.dense(np.ascontiguousarray(columns.T), np.zeros(len(columns)))
