"""The GPU's program for a tile of kernel values, which CuPy compiles from Python.

It is a matrix product in shared memory, followed by the kernel's map, so a product with
coefficients never writes a kernel value out. A block of 16 x 16 threads has 128 x 128 values, and
each thread keeps its 8 x 8 in registers. CuPy has no local arrays, and a tuple takes only constant
indices, so an unrolled loop takes a tuple's first item and puts one at its end.
"""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import cupy
import numpy as np
from cupyx import jit

from svmkit._plan.cuda import TILE_EDGE

#: A number, tuple or array in a program.
type Value = Any

THREADS = 2 * TILE_EDGE
_DEPTH = 8  # features in shared memory at a time
_STRIDE = THREADS + 4  # which puts the stores of a warp into different banks
_LN_2 = math.log(2)

# CuPy calls its compiler experimental, and wants "rawkernel" in a decorator's name.
with warnings.catch_warnings(action="ignore", category=FutureWarning):
    _rawkernel = jit.rawkernel()
    _device_rawkernel = jit.rawkernel(device=True)


@_device_rawkernel
def _eight(value: Value) -> Value:
    return value, value, value, value, value, value, value, value


@_device_rawkernel
def _offset(thread: Value, k: Value) -> Value:
    """Return the k-th of a thread's rows or columns. They lie in fours, to be read as vectors."""
    return 4 * thread + (k & 3) + 16 * (k & 4)


@_device_rawkernel
def _product(a: Value, b: Value) -> Value:
    return a * b


@_device_rawkernel
def _squared_difference(a: Value, b: Value) -> Value:
    return (a - b) * (a - b)


@_device_rawkernel
def _absolute_difference(a: Value, b: Value) -> Value:
    return cupy.abs(a - b)


@_device_rawkernel
def _chi2_difference(a: Value, b: Value) -> Value:
    return (a - b) * ((a - b) / (a + b)) if a != b else a - b


_DIFFERENCES = {
    "euclidean": _squared_difference,
    "manhattan": _absolute_difference,
    "chi2": _chi2_difference,
}


def _map(name: str | None, real: type) -> Callable[..., Value]:
    """Return a map of `_native/loops.pxi`. A radial one is given its whole exponent."""
    if name not in (None, "gaussian", "matern", "power", "tanh", "cosine", "tanimoto"):
        raise ValueError(f"device='cuda' cannot compute the map {name!r}.")
    least = -80 if real is np.float32 else -900  # denormal values would slow SMO down

    @_device_rawkernel
    def decay(x: Value) -> Value:
        return cupy.exp(x * real(_LN_2)) if x > least else real(0)  # CuPy's exp2 is a slow pow

    @_device_rawkernel
    def mapped(x: Value, own: Value, other: Value, constant: Value, degree: Value) -> Value:
        if name == "gaussian":
            x = decay(x)
        elif name == "matern":
            square = max(-x, real(0)) if x > -1e6 else real(1e6)
            r = cupy.sqrt(square)
            x = (1 + r + constant * square) * decay(-r * real(1 / _LN_2))
        elif name == "power":
            base = x + constant
            x = real(1)
            while degree:
                x = x * base if degree & 1 else x
                base *= base
                degree >>= 1
        elif name == "tanh":
            x = cupy.tanh(x + constant)
        elif name == "cosine":
            x = x * own * other
        elif name == "tanimoto":
            x = x / (own + other - x) if own + other > x else real(1)
        return x

    return mapped


@cache
def tile_program(
    name: str | None, metric: str, negligible: float, far: float, real: type, multiplies: bool
) -> Any:
    """Return the program for a `Formula`'s map and metric, in the precision `real`.

    Radial values of samples with a term beyond `far` are redone from differences, if `far` is not
    zero. The program's arrays are flat:

    - `vectors` less `centre` are the samples, and `exact` are the same with all their digits;
    - `members` has the samples of the `n_rows` rows, and then those of the columns;
    - `out` gets the block, or if it `multiplies`, each tile's product with `coef`, in the shape
      (tiles of columns, n_rows).
    """
    mapped = _map(name, real)
    difference = _DIFFERENCES[metric]
    is_euclidean = metric == "euclidean"
    of_features = _product if is_euclidean else difference
    factor = 1.0 if is_euclidean else -0.5
    subtracts_terms = is_euclidean and negligible < 0
    doubt = real(128 * np.finfo(real).eps)

    @_device_rawkernel
    def distance(exact: Value, d: Value, i: Value, j: Value) -> Value:
        total = np.float64(0)
        for f in range(d):
            a = np.float64(exact[np.int64(i) * d + f])
            total += difference(a, np.float64(exact[np.int64(j) * d + f]))
        return total

    @_device_rawkernel
    def fetched(vectors: Value, centre: Value, d: Value, samples: Value, first: Value) -> Value:
        """Return this thread's share of a panel: one feature of eight samples."""
        thread = np.int32(jit.threadIdx.x)
        f = first + (thread & 7)
        q = _eight(real(0))
        if f < d:
            for k in jit.range(8, unroll=True):
                start = np.int64(samples[(thread >> 3) + 32 * k]) * d
                q = q[1], q[2], q[3], q[4], q[5], q[6], q[7], real(vectors[start + f] - centre[f])
        return q

    @_rawkernel
    def program(
        vectors: Value,
        centre: Value,
        exact: Value,
        terms: Value,
        scale: Value,
        constant: Value,
        degree: Value,
        members: Value,
        n_rows: Value,
        coef: Value,
        out: Value,
    ) -> None:
        d = np.int32(centre.size)
        n_columns = np.int32(members.size) - n_rows
        thread = np.int32(jit.threadIdx.x)
        first_row = TILE_EDGE * np.int32(jit.blockIdx.x)
        first_column = TILE_EDGE * np.int32(jit.blockIdx.y)
        across = thread & 15
        down = thread >> 4

        # Of the tile's rows, and then of its columns. The last sample of each side pads.
        samples = jit.shared_memory(np.int32, THREADS, 16)
        sample_terms = jit.shared_memory(real, THREADS, 16)
        weights = jit.shared_memory(real, THREADS, 16)
        column = first_column + thread - TILE_EDGE
        if thread < TILE_EDGE:
            samples[thread] = members[min(first_row + thread, n_rows - 1)]
        else:
            samples[thread] = members[n_rows + min(column, n_columns - 1)]
            if multiplies:
                weights[thread] = coef[column] if column < n_columns else real(0)
        sample_terms[thread] = terms[samples[thread]]
        jit.syncthreads()

        # Two panels take turns, so that one is filled while the other is read.
        panels = jit.shared_memory(real, 2 * _DEPTH * _STRIDE, 16)
        r = _eight(real(0))
        sums = r, r, r, r, r, r, r, r
        q = fetched(vectors, centre, d, samples, 0)
        for first in range(0, d, _DEPTH):
            panel = (first & _DEPTH) * _STRIDE
            for k in jit.range(8, unroll=True):
                panels[panel + (thread & 7) * _STRIDE + (thread >> 3) + 32 * k] = q[0]
                q = q[1], q[2], q[3], q[4], q[5], q[6], q[7], q[0]
            jit.syncthreads()
            q = fetched(vectors, centre, d, samples, first + _DEPTH)
            for f in jit.range(_DEPTH, unroll=True):
                for i in jit.range(8, unroll=True):
                    a = panels[panel + f * _STRIDE + _offset(down, i)]
                    r = sums[0]
                    for j in jit.range(8, unroll=True):
                        b = panels[panel + f * _STRIDE + TILE_EDGE + _offset(across, j)]
                        r = r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[0] + of_features(a, b)
                    sums = sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7], r

        for i in jit.range(8, unroll=not far):  # 64 copies of `distance` take seconds to compile
            own = _offset(down, i)
            row = first_row + own
            r = sums[0]
            sums = sums[1], sums[2], sums[3], sums[4], sums[5], sums[6], sums[7], r
            total = real(0)
            for j in jit.range(8, unroll=True):
                other = TILE_EDGE + _offset(across, j)
                column = first_column + _offset(across, j)
                x = real(factor * scale) * r[0]
                r = r[1], r[2], r[3], r[4], r[5], r[6], r[7], x
                both = sample_terms[own] + sample_terms[other]
                if subtracts_terms:
                    x -= both
                if far:  # noqa: SIM102  # CuPy would not fold it within an `and`
                    # Written so that an overflow to NaN is redone too.
                    if not (sample_terms[own] <= far or x + both * doubt < negligible):
                        x = real(-0.5 * scale * distance(exact, d, samples[own], samples[other]))
                x = mapped(x, sample_terms[own], sample_terms[other], real(constant), degree)
                if multiplies:
                    total += weights[other] * x
                elif row < n_rows and column < n_columns:
                    out[np.int64(row) * n_columns + column] = x
            if multiplies:
                for k in jit.range(4, unroll=True):
                    total += jit.shfl_xor_sync(0xFFFFFFFF, total, 1 << k)
                if across == 0 and row < n_rows:
                    out[np.int64(jit.blockIdx.y) * n_rows + row] = total

    return program
