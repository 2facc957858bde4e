"""Blocks of a kernel matrix and products with them, a cache-sized tile at a time."""

from libc.string cimport memcpy

from svmkit._gram.panel cimport Pairing, Panel, gemm
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport Loops, load, store

ctypedef fused real:
    float
    double


cdef class Tiler:
    """Scratch space for tiles of `width` targets by `depth` sources."""

    cdef Panel panel
    cdef Py_ssize_t width, depth
    cdef char* tile

    def __init__(self, Pairing pairing, bint float32, Py_ssize_t width, Py_ssize_t depth):
        self.width = width
        self.depth = max(depth, 2)
        self.panel = pairing.panel(float32, width, self.depth)
        self.tile = allocate(self.panel.width * self.depth * self.panel.loops.itemsize)

    def __dealloc__(self):
        release(self.tile)

    def fill(
        self, const Py_ssize_t[::1] targets, const Py_ssize_t[::1] sources, real[:, :] out,
        const Py_ssize_t[::1] out_rows,
    ):
        """out[out_rows[j], i] = K[targets[i], sources[j]]. The rows of `out` are contiguous."""
        cdef Py_ssize_t first = 0, begin, count, n, j
        cdef Py_ssize_t row_bytes = self.panel.width * sizeof(real)
        with nogil:
            while first < targets.shape[0]:
                count = min(self.width, targets.shape[0] - first)
                self.panel.pack(&targets[first], count)
                begin = 0
                while begin < sources.shape[0]:
                    n = min(self.depth, sources.shape[0] - begin)
                    self.panel.evaluate(&sources[begin], n, self.tile)
                    for j in range(n):
                        memcpy(
                            &out[out_rows[begin + j], first], self.tile + j * row_bytes,
                            count * sizeof(real),
                        )
                    begin += n
                self.panel.clear()
                first += count

    def accumulate(
        self, const Py_ssize_t[::1] targets, const Py_ssize_t[::1] sources,
        const Py_ssize_t[::1] bounds, const double[:, :] coef, double[:, :, :] out,
    ):
        """out[s, k, i] += coef[k, j] * K[targets[i], sources[j]], for each j in segment s.

        Segment s spans bounds[s] to bounds[s + 1]. The rows of `out` are contiguous.
        """
        cdef const Loops* loops = self.panel.loops
        cdef Py_ssize_t first = 0, begin, count, n, j, k, s, size = loops.itemsize
        cdef Py_ssize_t outputs = coef.shape[0]
        cdef double* factors = <double*>allocate(self.depth * sizeof(double))
        cdef char* weights = allocate(outputs * (self.depth + self.width) * size)
        cdef char* sums = weights + outputs * self.depth * size
        cdef const double* own
        cdef double weight
        with nogil:
            while first < targets.shape[0]:
                count = min(self.width, targets.shape[0] - first)
                self.panel.pack(&targets[first], count)
                for s in range(bounds.shape[0] - 1):
                    begin = bounds[s]
                    while begin < bounds[s + 1]:
                        n = min(self.depth, bounds[s + 1] - begin)
                        own = self.panel.evaluate_in_factors(&sources[begin], n, self.tile, factors)
                        for k in range(outputs):
                            for j in range(n):
                                weight = coef[k, begin + j] * (factors[j] if own else 1)
                                store(loops, weights, k * n + j, weight)
                        gemm(loops, False, count, outputs, n, self.tile, self.panel.width,
                             weights, n, 1, sums, count)
                        for k in range(outputs):
                            add(loops, &out[s, k, first], sums + k * count * size, own, count)
                        begin += n
                self.panel.clear()
                first += count
        release(factors)
        release(weights)


cdef inline void add(
    const Loops* loops, double* out, const char* sums, const double* factors, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if not factors:
        loops.add_scaled(out, sums, 1, n)
        return
    for i in range(n):
        out[i] += factors[i] * load(loops, sums, i)
