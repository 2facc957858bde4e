"""What `device="cuda"` asks of the input and of the machine."""

from collections.abc import Callable
from functools import partial

from scipy import sparse

from svmkit._extras import needs_extra
from svmkit._gram.base import Gram
from svmkit._typing import Collection
from svmkit.kernels import Kernel


def on_gpu(kernel: Kernel, X: Collection) -> Callable[[Gram], Gram]:
    """Return what moves this kernel's matrix of X to the GPU, or raise if nothing can."""
    if not kernel._is_of_vectors:
        raise ValueError(
            "device='cuda' computes the built-in kernels of vectors, and their sums and products. "
            "Use device='cpu' for a precomputed, callable or string kernel."
        )
    if sparse.issparse(X):
        raise TypeError("device='cuda' needs dense input. Pass X.toarray(), or use device='cpu'.")
    with needs_extra("cuda", "device='cuda'"):
        from svmkit._cuda.card import Card
        from svmkit._cuda.gram import CudaGram
    return partial(CudaGram, card=Card())
