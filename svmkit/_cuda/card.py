"""The GPU as a fit's threads share it: its streams and its memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import cupy
import cupyx
import numpy as np

from svmkit._plan.cuda import LEAST_FREE, UPLOAD_BYTES
from svmkit._threads import Workers

type DeviceArray = Any

# By card. They outlast a fit, because CuPy's pool gives freed memory only to the same stream.
_IDLE_STREAMS: defaultdict[int, list[Any]] = defaultdict(list)


class Card:
    """CuPy's current device."""

    def __init__(self) -> None:
        try:
            self._id = cupy.cuda.Device().id
            cupy.cuda.runtime.memGetInfo()
        except cupy.cuda.runtime.CUDARuntimeError as error:
            raise RuntimeError(
                f"device='cuda' needs an NVIDIA GPU, and CuPy can use none ({error}). Check "
                "nvidia-smi and CUDA_VISIBLE_DEVICES, or use device='cpu'."
            ) from None

    @contextmanager
    def stream(self) -> Iterator[None]:
        """Queue this block's work on a stream of its own. The block must wait for its results."""
        idle = _IDLE_STREAMS[self._id]
        with cupy.cuda.Device(self._id):
            try:
                stream = idle.pop()
            except IndexError:
                stream = cupy.cuda.Stream(non_blocking=True)
            with stream:
                yield
            idle.append(stream)

    def free_bytes(self) -> int:
        """Return the memory that can be had, within any limit that the user gave CuPy's pool."""
        pool = cupy.get_default_memory_pool()
        free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
        return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free

    def require(self, n_bytes: int) -> None:
        if n_bytes + LEAST_FREE > (free := self.free_bytes()):
            raise MemoryError(
                f"This fit needs {(n_bytes + LEAST_FREE) / 2**20:,.0f} MB on the GPU, and "
                f"{free / 2**20:,.0f} MB are free. Pass X as float32, or use device='cpu'."
            )

    def upload(
        self, read: Callable[[slice], np.ndarray], out: DeviceArray, workers: Workers
    ) -> None:
        """Fill a matrix with the rows that `read` gives. The bus needs them in pinned memory."""
        step = max(1, UPLOAD_BYTES // out.strides[0])

        def send(first: int) -> None:
            rows = slice(first, first + step)
            with self.stream():
                pinned = cupyx.empty_pinned(out[rows].shape, out.dtype)
                pinned[:] = read(rows)
                out[rows].set(pinned)
                cupy.cuda.get_current_stream().synchronize()

        workers.map(send, range(0, len(out), step))
