"""The columns of a table that a kernel reads."""

from collections.abc import Sequence

import numpy as np

from svmkit._typing import Collection
from svmkit.kernels._algebra import KernelInput

type Columns = int | str | slice | Sequence[int] | Sequence[str] | np.ndarray | None


def column_indices(columns: Columns, data: KernelInput) -> tuple[int, ...] | None:
    """Return the indices of the columns that the user chose, in any of the usual ways."""
    if columns is None:
        return None
    shape = data.X.shape if hasattr(data.X, "shape") else np.array(data.X[:1], object).shape
    if len(shape) != 2:
        raise ValueError(f"columns={columns!r} needs a table, but X has no columns.")
    chosen = columns if isinstance(columns, slice) else np.atleast_1d(columns)
    if not isinstance(chosen, slice) and any(isinstance(name, str) for name in chosen):
        names = [] if data.feature_names is None else list(data.feature_names)
        if missing := [name for name in chosen.tolist() if name not in names]:
            cause = "X has no such columns" if names else "names need a data frame as X"
            raise ValueError(f"The kernel's columns include {missing}, but {cause}.")
        return tuple(map(names.index, chosen))
    try:
        indices = np.arange(shape[1])[chosen].tolist()
    except IndexError, TypeError:
        indices = []
    if not indices or np.ndim(indices) != 1:
        raise ValueError(f"columns={columns!r} does not select from the {shape[1]} columns of X.")
    return tuple(indices)


def take_columns(X: Collection, indices: Columns) -> Collection:
    """Return these columns, or all for None, of a matrix, a data frame or a list of records."""
    if indices is None:
        return X
    table = X.iloc if hasattr(X, "iloc") else X if hasattr(X, "shape") else np.array(X, object)
    return table[:, np.asarray(indices)]
