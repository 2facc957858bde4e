"""Kernel values of feature vectors: an inner product, then an elementwise map.

A panel holds some *target* rows, packed for the product. Any *source* row then yields one
contiguous line of kernel values against them.
"""

from libc.stdint cimport int32_t
from libc.string cimport memset
from scipy.linalg.cython_blas cimport dgemm, dgemv, sgemm, sgemv

from svmkit._gram.rows cimport RowSet, squared_distance
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport LANES, Loops, Rows, load, store

from svmkit._native import LOOPS_ADDRESS

cdef const Loops* TABLES = <const Loops*><size_t>LOOPS_ADDRESS

# Past these half norms the expanded square loses too many digits, and near pairs are redone.
cdef double far_single = 512, far_double = 4096
FAR_SINGLE, FAR_DOUBLE = far_single, far_double


cdef const Loops* loops_for(bint single) noexcept nogil:
    return TABLES if single else TABLES + 1


cdef void gemm(
    const Loops* loops, bint transposed, int m, int n, int k, const void* a, int lda,
    const void* b, int ldb, double scale, void* c, int ldc,
) noexcept nogil:
    """c = scale * a b, or scale * a' b, in BLAS's column order."""
    cdef char* form = "T" if transposed else "N"
    cdef double zero = 0
    cdef float scale32 = <float>scale, zero32 = 0
    cdef int step = 1, rows = k if transposed else m, columns = m if transposed else k
    if loops.itemsize == 8 and n == 1:
        dgemv(form, &rows, &columns, &scale, <double*>a, &lda, <double*>b, &step, &zero,
              <double*>c, &step)
    elif loops.itemsize == 8:
        dgemm(form, "N", &m, &n, &k, &scale, <double*>a, &lda, <double*>b, &ldb, &zero,
              <double*>c, &ldc)
    elif n == 1:
        sgemv(form, &rows, &columns, &scale32, <float*>a, &lda, <float*>b, &step, &zero32,
              <float*>c, &step)
    else:
        sgemm(form, "N", &m, &n, &k, &scale32, <float*>a, &lda, <float*>b, &ldb, &zero32,
              <float*>c, &ldc)


cdef class Pairing:
    """A kernel between two sets of rows, both dense or both sparse.

    With p = scale * <target, source>, the shapes are p, (p + offset)**degree,
    2**(-scale * |target - source|^2 / 2) and tanh(p + offset).
    """

    def __init__(
        self, RowSet targets, RowSet sources, Shape shape, double scale, double offset, int degree
    ):
        self.targets, self.sources = targets, sources
        self.shape, self.scale, self.offset, self.degree = shape, scale, offset, degree


cdef class Panel:
    """Room for `capacity` targets, evaluated against at most `batch` sources at a time.

    Lines of output are `width` numbers apart. Dense batches go through GEMM. Otherwise the panel
    is stored by feature, and a source is a weighted sum of the lines of the features that it has.
    """

    def __init__(self, Pairing pairing, bint single, Py_ssize_t capacity, Py_ssize_t batch):
        cdef RowSet targets = pairing.targets
        cdef Py_ssize_t f, d = targets.rows.n_features, longest = pairing.sources.longest_row
        cdef Py_ssize_t itemsize = 4 if single else 8
        self.pairing = pairing
        self.loops = loops_for(single)
        self.by_feature = batch == 1 or not targets.rows.dense
        self.width = self.stride = capacity
        if self.by_feature:
            self.width = (capacity + LANES - 1) // LANES * LANES
            # Lines a power of two apart would all compete for the same cache sets.
            self.stride = self.width + (16 if self.width > LANES else 0)
        self.values = allocate(min(d, capacity * targets.longest_row) * self.stride * itemsize)
        self.half_norms = allocate(capacity * itemsize)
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
        release(self.half_norms)
        release(self.zeros)
        release(self.weights)
        release(self.hits)
        release(self.slot_of)

    cdef void enlist(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        """Name the targets, which is all that `finish_row` needs."""
        cdef Py_ssize_t i
        self.members, self.count = members, count
        for i in range(count):
            store(
                self.loops, self.half_norms, i,
                self.pairing.targets.norms[members[i]] * self.pairing.scale / 2,
            )

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        """Pack these targets. `members` must outlive its use; `clear` before the next `pack`."""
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
        """Write one line of kernel values for each source."""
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
        loops.combine(
            self.values, self.stride, self.hits, self.weights, self.pairing.scale, out,
            (self.count + LANES - 1) // LANES * LANES,
        )

    cdef void finish_row(self, Py_ssize_t source, char* row) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef double scale = self.pairing.scale, own, other, exponent
        cdef Py_ssize_t i
        if self.pairing.shape == POWER:
            loops.power(row, self.pairing.offset, self.pairing.degree, self.count)
        elif self.pairing.shape == TANH:
            loops.tanh(row, self.pairing.offset, self.count)
        elif self.pairing.shape == GAUSSIAN:
            own = self.pairing.sources.norms[source] * scale / 2
            if own <= (far_single if loops.itemsize == 4 else far_double):
                loops.gaussian(row, self.half_norms, own, self.count)
                return
            for i in range(self.count):
                other = load(loops, self.half_norms, i)
                exponent = load(loops, row, i) - other - own
                # Written so that an overflow to NaN is redone too.
                if not exponent + (own + other) * 256 * loops.roundoff < -64:
                    exponent = -scale / 2 * squared_distance(
                        &self.pairing.targets.rows, self.members[i],
                        &self.pairing.sources.rows, source,
                    )
                store(loops, row, i, exponent)
            loops.gaussian(row, self.zeros, 0, self.count)
