"""The memory for kernel values, which is used again because fresh pages are slow to come by."""

import math
from collections.abc import Callable
from contextlib import suppress
from weakref import WeakMethod

import numpy as np
from numpy.typing import DTypeLike


class Arena:
    """Bytes that serve one storage at a time. Only those that are written take memory."""

    def __init__(self, n_bytes: int) -> None:
        self._memory = np.empty(math.ceil(n_bytes / 8)).view(np.uint8)
        self._forget: WeakMethod[Callable[[], None]] | None = None

    @classmethod
    def reused(cls, idle: list[Arena], n_bytes: int) -> Arena:
        """Take an arena from `idle`, or drop one that is too small and make another."""
        with suppress(IndexError):
            if len((arena := idle.pop())._memory) >= n_bytes:
                return arena
        return cls(n_bytes)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike, offset: int = 0) -> np.ndarray:
        return np.ndarray(shape, dtype, self._memory, offset)

    def claim(self, forget: Callable[[], None] | None) -> None:
        """Make the last storage forget its values. `forget` is the method for that of the next."""
        last = self._forget and self._forget()
        if last and last != forget:
            last()
        self._forget = None if forget is None else WeakMethod(forget)
