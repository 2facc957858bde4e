"""The kernel matrices that folds and cells share, within a budget."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from svmkit._dense import cholesky
from svmkit._fit.svm import KernelMatrix
from svmkit._gram.base import Gram
from svmkit._gram.given import GivenGram
from svmkit._gram.held import HeldGram
from svmkit._gram.vector import VectorGram
from svmkit._plan.search import holds_for_search, holds_products, in_float32
from svmkit._search.folds import View
from svmkit._threads import Workers
from svmkit._typing import Indices, Reals
from svmkit.kernels import Kernel, Linear
from svmkit.kernels._algebra import as_plain_data
from svmkit.kernels._vector_base import VectorKernel

# Of the mean diagonal: a negative eigenvalue as small as this may be a float32 matrix's rounding.
_NEGLIGIBLE_EIGENVALUE = 1e-4


@dataclass(frozen=True)
class Source:
    """A resolved kernel on a view. Kernels of one class all hash alike, so it has their text."""

    view: View
    kernel: Kernel = field(compare=False)
    text: str

    @classmethod
    def of(cls, view: View, kernel: Kernel) -> Source:
        return cls(view, kernel, repr(as_plain_data(kernel)))


@dataclass(eq=False)
class Shared:
    """One kernel's matrix on a view. `n_bytes` is what holding it takes, or else 0."""

    source: Source
    computed: Gram
    float32: bool
    n_bytes: int = 0
    products: Shared | None = None  # the inner products that it is mapped from
    values: Reals | None = None
    held: HeldGram | None = None

    @property
    def gram(self) -> Gram:
        return self.held or self.computed

    @property
    def view(self) -> View:
        return self.source.view

    @property
    def kernel(self) -> Kernel:
        return self.source.kernel

    @property
    def matrix(self) -> KernelMatrix:
        return KernelMatrix(self.kernel, self.view.X, self.gram)

    @cached_property
    def order(self) -> Indices:
        """The samples as they lie in memory, where a class is a run of each held kernel row."""
        y = self.view.y
        return (
            np.argsort(y, kind="stable")
            if self.n_bytes and y.ndim == 1
            else np.arange(len(self.view))
        )

    @property
    def is_symmetrised(self) -> bool:
        """Whether the user's matrix, which predictions read, is another than the fits read."""
        return isinstance(self.gram, GivenGram) and self.gram.matrix is not self.view.X

    def is_semidefinite(self, budget: int) -> bool:
        """Whether that is known, or can be shown within so many bytes."""
        if self.kernel._is_semidefinite:
            return True
        if 8 * len(self.view) ** 2 > budget:
            return False
        square = np.empty((len(self.view),) * 2)
        self.gram.square(self.order, False, square)
        square.flat[:: len(square) + 1] += _NEGLIGIBLE_EIGENVALUE * square.diagonal().mean()
        return cholesky.factorise(square.T, self.gram.workers)


class Matrices:
    """Up to half of the budget goes to inner products, which serve any gamma."""

    def __init__(self, budget: int, centred: bool, workers: Workers) -> None:
        self.workers = workers
        self._budget = budget
        self._centred = centred
        #: What is left of the budget for kernel matrices.
        self.room = budget
        #: The samples in a typical binary problem.
        self.problem_size = 0
        self._laid_out: dict[View, VectorGram] = {}
        self._products: dict[View, Shared] = {}
        self._kept: dict[Source, Shared] = {}

    def get(self, source: Source, n_kernels: int, n_fits: int) -> Shared:
        """Return the matrix, which `hold` completes, of one of so many kernels on this view."""
        if kept := self._kept.get(source):
            return kept
        view = source.view
        gram = self._gram(view, source.kernel)
        costs = gram.costs
        n = len(view)
        float32 = in_float32(costs, n, self.problem_size, self._budget)
        n_bytes = (4 if float32 else 8) * n * n
        if not holds_for_search(costs, n, n_fits, self._budget):
            return Shared(source, gram, float32)
        products = None
        if isinstance(gram, VectorGram) and gram.formula.is_euclidean:
            products = self._products.get(view)
            has_room = self.room - n_bytes >= self._budget / 2
            if not products and has_room and holds_products(costs, n_kernels):
                linear = gram.with_kernel(Linear())
                if linear.costs.allows_float32 or not float32:
                    products = Shared(Source.of(view, Linear()), linear, float32, n_bytes)
                    self._products[view] = products
                    self.room -= n_bytes
        products = products if products and products.float32 == float32 else None
        return Shared(source, gram, float32, n_bytes * (n_bytes <= self.room), products)

    def only(self, source: Source) -> Gram | None:
        """Drop all but the matrix for one last fit, and return that if its values were at hand."""
        gram = None
        if source in self._kept or source.view in self._products:
            shared = self.get(source, n_kernels=1, n_fits=1)
            self.hold([shared])
            gram = shared.gram if shared.n_bytes else None
        self._kept.clear()
        self._products.clear()
        self._laid_out.clear()
        return gram

    def hold(self, wave: list[Shared]) -> None:
        """Hold these matrices. Others stay while there is room, unless they are quick to remake."""
        wanted = set(wave)
        used = sum(shared.n_bytes for shared in wave)
        spare = []
        for key, shared in reversed(list(self._kept.items())):
            if shared in wanted:
                continue
            is_quick = shared.products or shared.computed.costs.has_cheap_blocks
            if shared.values is None or is_quick or used + shared.n_bytes > self.room:
                del self._kept[key]
                spare += [] if shared.values is None else [shared.values]
                shared.values = shared.held = None
            else:
                used += shared.n_bytes
        missing = [shared for shared in wave if shared.n_bytes and shared.values is None]
        outs = [_memory(shared, spare) for shared in missing]
        spare.clear()
        for products in {shared.products for shared in missing}:
            if products and products.values is None:
                products.values = products.gram.square(products.order, products.float32)
        at_once = None if all(shared.gram.costs.is_thread_safe for shared in missing) else 1
        self.workers.map(lambda pair: _fill(*pair), list(zip(missing, outs, strict=True)), at_once)
        self._kept |= {shared.source: shared for shared in wave}

    def _gram(self, view: View, kernel: Kernel) -> Gram:
        """The samples are laid out once for all values of gamma."""
        samples = np.flatnonzero(view.weights)
        first = self._laid_out.get(view)
        if first and isinstance(kernel, VectorKernel):
            other = first.with_kernel(kernel)
            other.check_range(samples)
            return other
        gram = kernel._gram(view.X, samples, self.workers, self._centred)
        if isinstance(gram, VectorGram) and getattr(kernel, "columns", ()) is None:
            self._laid_out[view] = gram
        return gram


def _memory(shared: Shared, spare: list[Reals]) -> Reals:
    """If possible, that of an earlier matrix: fresh pages cost as much as their values."""
    shape = (len(shared.view),) * 2
    dtype = np.float32 if shared.float32 else np.float64
    spare[:] = [own for own in spare if (own.shape, own.dtype) == (shape, dtype)]
    return spare.pop() if spare else np.empty(shape, dtype)


def _fill(shared: Shared, out: Reals) -> None:
    gram = shared.computed
    if shared.products:
        assert isinstance(gram, VectorGram)
        assert shared.products.values is not None
        gram.map_products(shared.products.values, shared.order, out)
    else:
        gram.square(shared.order, shared.float32, out)
    shared.held = HeldGram(gram, shared.order, out)
    shared.values = out
