"""The kernels that the user computes: as a whole matrix, or in a function."""

from typing import Any

from svmkit._gram.base import Gram, Sources
from svmkit._gram.function import FunctionGram, FunctionSources
from svmkit._gram.given import GivenGram, GivenSources, symmetric_part
from svmkit._threads import Workers
from svmkit._typing import Collection, Indices, KernelFunction
from svmkit.kernels._algebra import Kernel, KernelInput


class Precomputed(Kernel):
    """A sample is its kernel values against all training samples. A model's vectors are indices."""

    _name = "precomputed"
    _is_semidefinite = False

    def _resolved_parameters(self, data: KernelInput) -> dict[str, Any]:
        return {}

    def _gram(self, X: Collection, samples: Indices, workers: Workers, centred: bool) -> Gram:
        return GivenGram(workers, symmetric_part(X, samples, workers))

    def _sources(self, vectors: Collection) -> Sources:
        return GivenSources()


class Function(Kernel):
    """`function` takes two collections, and returns a matrix of their lengths.

    With `of_vectors`, the samples are checked as those of a built-in kernel are.
    """

    _name = "function"
    _is_semidefinite = False

    def __init__(self, function: KernelFunction, of_vectors: bool = False) -> None:
        self.function = function
        self.of_vectors = of_vectors

    @property
    def _reads_objects(self) -> bool:
        return not self.of_vectors

    def _resolved_parameters(self, data: KernelInput) -> dict[str, Any]:
        return dict(vars(self))

    def _gram(self, X: Collection, samples: Indices, workers: Workers, centred: bool) -> Gram:
        return FunctionGram(self.function, X, X, workers)

    def _sources(self, vectors: Collection) -> Sources:
        return FunctionSources(self.function, vectors)
