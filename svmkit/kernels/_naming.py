"""Turns an estimator's `kernel` parameter into a kernel."""

from functools import cache
from typing import Literal

from svmkit._typing import Gamma, KernelFunction
from svmkit.kernels._algebra import KERNEL_CLASSES, Kernel
from svmkit.kernels._supplied import Function

type KernelLike = (
    Literal["linear", "poly", "rbf", "sigmoid", "precomputed"] | Kernel | KernelFunction
)


def as_kernel(
    kernel: KernelLike | str, gamma: Gamma | None = None, degree: int = 3, coef0: float = 0.0
) -> Kernel:
    """Return the kernel that these parameters stand for. A name takes those that it has."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel):
        return Function(kernel)
    given = {"gamma": gamma, "degree": degree, "coef0": coef0}
    return KERNEL_CLASSES[kernel](**{name: given[name] for name in _parameters(kernel) & {*given}})


@cache
def _parameters(name: str) -> set[str]:
    return set(vars(KERNEL_CLASSES[name]()))
