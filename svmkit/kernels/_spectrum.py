"""The kernel of strings."""

from typing import Any, ClassVar

import numpy as np

from svmkit import _validation as rules
from svmkit._data.spectrum import kmer_counts
from svmkit._gram.tiled import TiledSources
from svmkit._gram.vector import VectorSources
from svmkit._public import public
from svmkit._typing import Collection, Indices, Matrix
from svmkit.kernels._algebra import Kernel, KernelInput
from svmkit.kernels._columns import Columns, column_indices, take_columns
from svmkit.kernels._vector import Cosine, Linear


@public("svmkit.kernels")
class Spectrum(Kernel):
    """The inner product of two strings' counts of each substring of ``k`` characters.

    Parameters
    ----------
    k : int, default=3
        The length of the substrings. Case and spaces count, and a shorter string has none.
    normalize : bool, default=True
        Whether to take the cosine of the counts, so that the strings' lengths do not matter.
    columns : int or str, default=None
        The column that holds the strings, if X is a table. None expects a sequence of strings.

    Examples
    --------
    >>> from svmkit.kernels import Spectrum
    >>> Spectrum(k=2, normalize=False)(["GATTA", "ATAT"]).tolist()
    [[4.0, 3.0], [3.0, 5.0]]
    """

    _name = "spectrum"
    _rules: ClassVar = {"k": rules.integer(1), "normalize": rules.BOOLEAN}
    _reads_objects = True

    def __init__(self, k: int = 3, normalize: bool = True, *, columns: Columns = None) -> None:
        self.k = k
        self.normalize = normalize
        self.columns = columns

    def _resolved_parameters(self, data: KernelInput) -> dict[str, Any]:
        columns = column_indices(self.columns, data)
        if columns is not None and len(columns) > 1:
            raise ValueError("A Spectrum kernel reads one column. For several, add one for each.")
        return {"k": int(self.k), "normalize": bool(self.normalize), "columns": columns}

    def _as_part(self, X: Collection, samples: Indices) -> TiledSources:
        return VectorSources(Cosine() if self.normalize else Linear(), X, samples, self._counts)

    def _counts(self, X: Collection) -> Matrix:
        X = take_columns(X, self.columns)
        return kmer_counts(np.ravel(X) if getattr(X, "shape", ())[1:] == (1,) else X, self.k)
