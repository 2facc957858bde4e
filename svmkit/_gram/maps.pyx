"""Kernel values of feature vectors: an inner product, then an elementwise map."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from svmkit._gram.panel cimport Pairing, Panel, gemm, loops_for
from svmkit._gram.rows cimport RowSet, distance
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport LANES, Loops, Rows, load, store

ctypedef fused real:
    float
    double

cpdef enum Shape:
    LINEAR
    POWER
    GAUSSIAN
    LAPLACIAN
    TANH
    COSINE
    TANIMOTO
    WAVE

# Past these half norms the expanded distance loses too many digits, and near pairs are redone.
cdef double far_single = 512, far_double = 4096
FAR_SINGLE, FAR_DOUBLE = far_single, far_double


cdef class VectorPairing(Pairing):
    """A map of p = scale * <target, source>, for rows that are both dense or both sparse.

    The maps are those of the hot loops. Some also take a *term* for each target and each source.
    """

    cdef RowSet targets, sources
    cdef const double[::1] target_terms, source_terms
    cdef Shape shape
    cdef double scale, offset
    cdef int degree

    def __init__(
        self, RowSet targets, RowSet sources, target_terms, source_terms, Shape shape,
        double scale, double offset, int degree,
    ):
        self.targets, self.sources = targets, sources
        self.target_terms, self.source_terms = target_terms, source_terms
        self.shape, self.scale, self.offset, self.degree = shape, scale, offset, degree

    cdef Panel panel(self, bint single, Py_ssize_t capacity, Py_ssize_t batch):
        return VectorPanel(self, single, capacity, batch)


cdef class VectorPanel(Panel):
    """Dense batches go through GEMM.

    Otherwise the panel is stored by feature, and a source is a weighted sum of the lines of the
    features that it has.
    """

    cdef VectorPairing pairing
    cdef bint by_feature
    cdef const Py_ssize_t* members
    cdef Py_ssize_t stride, slots_used
    cdef char* values
    cdef char* terms
    cdef char* zeros
    cdef char* weights
    cdef int32_t* slot_of
    cdef int32_t* hits

    def __init__(self, VectorPairing pairing, bint single, Py_ssize_t capacity, Py_ssize_t batch):
        cdef RowSet targets = pairing.targets
        cdef Py_ssize_t f, d = targets.rows.n_features, longest = pairing.sources.longest_row
        cdef Py_ssize_t itemsize = 4 if single else 8
        self.pairing = pairing
        self.loops = loops_for(single)
        self.by_feature = batch == 1 or not targets.rows.dense or pairing.shape == LAPLACIAN
        self.width = self.stride = capacity
        if self.by_feature:
            self.width = (capacity + LANES - 1) // LANES * LANES
            # Lines a power of two apart would all compete for the same cache sets.
            self.stride = self.width + (16 if self.width > LANES else 0)
        self.values = allocate(min(d, capacity * targets.longest_row) * self.stride * itemsize)
        self.terms = allocate(capacity * itemsize)
        self.zeros = allocate(capacity * itemsize)
        memset(self.zeros, 0, capacity * itemsize)
        self.weights = allocate((1 if self.by_feature else batch) * (longest + 1) * itemsize)
        self.hits = <int32_t*>allocate((longest + 1) * sizeof(int32_t))
        if targets.rows.dense:
            for f in range(d):
                self.hits[f] = f
        else:
            self.slot_of = <int32_t*>allocate(d * sizeof(int32_t))
            memset(self.slot_of, 0, d * sizeof(int32_t))

    def __dealloc__(self):
        release(self.values)
        release(self.terms)
        release(self.zeros)
        release(self.weights)
        release(self.hits)
        release(self.slot_of)

    cdef void enlist(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        """Name the targets, which is all that `finish_row` needs."""
        cdef Py_ssize_t i
        self.members, self.count = members, count
        for i in range(count):
            store(self.loops, self.terms, i, self.pairing.target_terms[members[i]])

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef const Rows* rows = &self.pairing.targets.rows
        cdef Py_ssize_t i, p, slot, d = rows.n_features, size = loops.itemsize
        cdef Py_ssize_t line = self.stride * size
        self.enlist(members, count)
        if rows.dense and self.by_feature:
            for p in range(d):
                memset(self.values + p * line + count * size, 0, (self.width - count) * size)
        for i in range(count):
            if not self.by_feature:
                loops.gather(rows, members[i], self.values + i * d * size, 1)
            elif rows.dense:
                loops.gather(rows, members[i], self.values + i * size, self.stride)
            else:
                for p in range(rows.indptr[members[i]], rows.indptr[members[i] + 1]):
                    slot = self.slot_of[rows.indices[p]]  # counted from 1; 0 is "absent"
                    if not slot:
                        memset(self.values + self.slots_used * line, 0, line)
                        self.slots_used += 1
                        slot = self.slot_of[rows.indices[p]] = self.slots_used
                    store(loops, self.values + (slot - 1) * line, i, rows.data[p])

    cdef void clear(self) noexcept nogil:
        cdef const Rows* rows = &self.pairing.targets.rows
        cdef Py_ssize_t i, p
        if rows.dense:
            return
        if rows.n_features < 16 * self.slots_used:
            memset(self.slot_of, 0, rows.n_features * sizeof(int32_t))
        else:
            for i in range(self.count):
                for p in range(rows.indptr[self.members[i]], rows.indptr[self.members[i] + 1]):
                    self.slot_of[rows.indices[p]] = 0
        self.slots_used = 0

    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil:
        cdef const Rows* rows = &self.pairing.sources.rows
        cdef Py_ssize_t j, d = rows.n_features, size = self.loops.itemsize
        cdef char* packed = self.values  # on the diagonal, the sources are packed already
        cdef bint is_square = self.pairing.sources is self.pairing.targets
        if not self.by_feature:
            if not (is_square and sources == self.members and n <= self.count):
                packed = self.weights
                for j in range(n):
                    self.loops.gather(rows, sources[j], packed + j * d * size, 1)
            gemm(self.loops, True, self.count, n, d, self.values, d, packed, d, self.pairing.scale,
                 out, self.width)
        for j in range(n):
            if self.by_feature:
                self.multiply_row(sources[j], out + j * self.width * size)
            self.finish_row(sources[j], out + j * self.width * size)

    cdef void multiply_row(self, Py_ssize_t source, char* out) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef const Rows* rows = &self.pairing.sources.rows
        cdef Py_ssize_t p, shared = 0
        cdef int32_t slot
        if rows.dense:
            loops.gather(rows, source, self.weights, 1)
            shared = rows.n_features
        else:
            for p in range(rows.indptr[source], rows.indptr[source + 1]):
                slot = self.slot_of[rows.indices[p]]
                self.hits[shared] = slot - 1
                store(loops, self.weights, shared, rows.data[p])
                shared += slot != 0  # a miss is overwritten: cheaper than a branch
        self.hits[shared] = -1
        (loops.overlap if self.pairing.shape == LAPLACIAN else loops.combine)(
            self.values, self.stride, self.hits, self.weights, self.pairing.scale, out,
            (self.count + LANES - 1) // LANES * LANES,
        )

    cdef void finish_row(self, Py_ssize_t source, char* row) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef Shape shape = self.pairing.shape
        cdef double own = self.pairing.source_terms[source]
        if shape == POWER:
            loops.power(row, self.pairing.offset, self.pairing.degree, self.count)
        elif shape == TANH:
            loops.tanh(row, self.pairing.offset, self.count)
        elif shape == COSINE:
            loops.cosine(row, self.terms, own, self.count)
        elif shape == TANIMOTO:
            loops.tanimoto(row, self.terms, own, self.count)
        elif shape == WAVE:
            loops.wave(row, self.count)
        elif shape != LINEAR and own <= (far_single if loops.itemsize == 4 else far_double):
            loops.gaussian(row, self.terms, own, self.count)
        elif shape != LINEAR:
            self.finish_far_row(source, row)

    cdef void finish_far_row(self, Py_ssize_t source, char* row) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef double own = self.pairing.source_terms[source], other, exponent
        cdef Py_ssize_t i
        for i in range(self.count):
            other = load(loops, self.terms, i)
            exponent = load(loops, row, i) - other - own
            # Written so that an overflow to NaN is redone too.
            if not exponent + (own + other) * 256 * loops.roundoff < -64:
                exponent = -self.pairing.scale / 2 * distance(
                    &self.pairing.targets.rows, self.members[i],
                    &self.pairing.sources.rows, source, self.pairing.shape == GAUSSIAN,
                )
            store(loops, row, i, exponent)
        loops.gaussian(row, self.zeros, 0, self.count)


def map_products(
    VectorPairing pairing, const Py_ssize_t[::1] rows, const real[:, ::1] products,
    real[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Turn lines start to stop of the inner products among `rows` into kernel values."""
    cdef Py_ssize_t first = 0, i, j, width = 1024
    cdef VectorPanel panel = VectorPanel(pairing, real is float, width, 2)
    cdef real scale = <real>pairing.scale
    with nogil:
        while first < rows.shape[0]:
            panel.enlist(&rows[first], min(width, rows.shape[0] - first))
            for j in range(start, stop):
                for i in range(first, first + panel.count):
                    out[j, i] = scale * products[j, i]
                panel.finish_row(rows[j], <char*>&out[j, first])
            first += width
