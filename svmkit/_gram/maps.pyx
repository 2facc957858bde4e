"""Kernel values of feature vectors: an inner product, then an elementwise map."""

from libc.math cimport INFINITY, exp2
from libc.stdint cimport int32_t
from libc.string cimport memset

from svmkit._gram.panel cimport Pairing, Panel, gemm
from svmkit._native.dispatch cimport loops_for
from svmkit._data.rows cimport RowSet, distance
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport LANES, Difference, InnerProducts, Loops, Map, Rows, load, store

from svmkit._native import MAPS, METRICS

ctypedef fused real:
    float
    double

# Past these half norms the expanded distance loses too many digits, and near pairs are redone.
cdef double far_float32 = 512, far_float64 = 4096
FAR_FLOAT32 = far_float32
FAR_FLOAT64 = far_float64
cdef Py_ssize_t FEW_FEATURES = 12  # up to here GEMM's packing costs more than its speed saves
cdef Py_ssize_t FACTORS_FROM = 32  # sources, to repay the targets' factors


cdef class VectorPairing(Pairing):
    """A `Formula` for samples that are both dense or both sparse, with their terms for its map."""

    cdef RowSet targets, sources
    cdef const double[::1] target_terms, source_terms
    cdef object formula

    def __init__(self, RowSet targets, RowSet sources, target_terms, source_terms, formula):
        self.targets = targets
        self.sources = sources
        self.target_terms = target_terms
        self.source_terms = source_terms
        self.formula = formula

    cdef Panel panel(self, bint float32, Py_ssize_t capacity, Py_ssize_t batch):
        return VectorPanel(self, float32, capacity, batch)


cdef class VectorPanel(Panel):
    """Dense batches go through GEMM.

    Otherwise the panel is stored by feature, and a source is a weighted sum of the rows of the
    features that it has.
    """

    cdef VectorPairing pairing
    cdef Map map
    cdef InnerProducts inner_products
    cdef Difference difference
    cdef double scale, constant, negligible
    cdef int degree
    cdef bint by_feature, may_have_factors, has_factors
    cdef double largest_term
    cdef double* factors
    cdef const Py_ssize_t* members
    cdef Py_ssize_t stride, slots_used
    cdef char* values
    cdef char* terms
    cdef char* zeros
    cdef char* weights
    cdef int32_t* slot_of
    cdef int32_t* hits

    def __init__(self, VectorPairing pairing, bint float32, Py_ssize_t capacity, Py_ssize_t batch):
        cdef RowSet targets = pairing.targets
        cdef Py_ssize_t f, d = targets.rows.n_features, longest = pairing.sources.longest_row
        cdef Py_ssize_t itemsize = 4 if float32 else 8
        self.pairing = pairing
        self.loops = loops_for(float32)
        formula = pairing.formula
        inner_products, difference = METRICS[itemsize][formula.metric]
        self.inner_products = <InnerProducts><size_t>inner_products
        self.difference = <Difference><size_t>difference
        self.map = <Map><size_t>MAPS[itemsize][formula.map] if formula.map else NULL
        self.scale = formula.scale
        self.constant = formula.constant
        self.degree = formula.degree
        self.negligible = formula.negligible
        self.may_have_factors = formula.is_euclidean and formula.map == "gaussian"
        self.by_feature = (
            batch == 1 or targets.is_sparse or not formula.is_euclidean or d <= FEW_FEATURES
        )
        self.width = self.stride = capacity
        if self.by_feature:
            self.width = (capacity + LANES - 1) // LANES * LANES
            # Rows a power of two apart would all compete for the same cache sets.
            self.stride = self.width + (16 if self.width > LANES else 0)
        # Where the targets use most features anyway, each has its own row and needs no look-up.
        cdef bint has_slots = targets.is_sparse and 2 * d > min(capacity * targets.per_row, 2048)
        cdef Py_ssize_t slots = min(d, capacity * targets.longest_row) if has_slots else d
        self.values = allocate(slots * self.stride * itemsize)
        self.terms = allocate(capacity * itemsize)
        self.factors = <double*>allocate(capacity * sizeof(double))
        self.zeros = allocate(capacity * itemsize)
        memset(self.zeros, 0, capacity * itemsize)
        self.weights = allocate((longest + 1) * (8 if self.by_feature else batch * itemsize))
        self.hits = <int32_t*>allocate((longest + 1) * sizeof(int32_t))
        if targets.rows.dense:
            for f in range(d):
                self.hits[f] = f
        elif has_slots:
            self.slot_of = <int32_t*>allocate(d * sizeof(int32_t))
            memset(self.slot_of, 0, d * sizeof(int32_t))

    def __dealloc__(self):
        release(self.values)
        release(self.terms)
        release(self.factors)
        release(self.zeros)
        release(self.weights)
        release(self.hits)
        release(self.slot_of)

    cdef void enlist(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        """Name the targets, which is all that `finish_row` needs."""
        cdef Py_ssize_t i
        cdef double term
        self.members = members
        self.count = count
        self.has_factors = False
        self.largest_term = 0
        for i in range(count):
            term = self.pairing.target_terms[members[i]]
            store(self.loops, self.terms, i, term)
            self.largest_term = max(self.largest_term, term if term < INFINITY else INFINITY)

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef const Rows* rows = &self.pairing.targets.rows
        cdef Py_ssize_t i, p, slot, d = rows.n_features, size = loops.itemsize
        cdef Py_ssize_t row_bytes = self.stride * size
        self.enlist(members, count)
        if not rows.dense and not self.slot_of:
            memset(self.values, 0, d * row_bytes)
        elif rows.dense and self.by_feature:
            for p in range(d):
                memset(self.values + p * row_bytes + count * size, 0, (self.width - count) * size)
        for i in range(count):
            if not self.by_feature:
                loops.gather(rows, members[i], self.values + i * d * size, 1)
            elif rows.dense:
                loops.gather(rows, members[i], self.values + i * size, self.stride)
            elif not self.slot_of:
                for p in range(rows.indptr[members[i]], rows.indptr[members[i] + 1]):
                    store(loops, self.values + rows.indices[p] * row_bytes, i, rows.data[p])
            else:
                for p in range(rows.indptr[members[i]], rows.indptr[members[i] + 1]):
                    slot = self.slot_of[rows.indices[p]]  # counted from 1; 0 is "absent"
                    if not slot:
                        memset(self.values + self.slots_used * row_bytes, 0, row_bytes)
                        self.slots_used += 1
                        slot = self.slot_of[rows.indices[p]] = self.slots_used
                    store(loops, self.values + (slot - 1) * row_bytes, i, rows.data[p])

    cdef void clear(self) noexcept nogil:
        cdef const Rows* rows = &self.pairing.targets.rows
        cdef Py_ssize_t i, p
        if not self.slot_of:
            return
        if rows.n_features < 16 * self.slots_used:
            memset(self.slot_of, 0, rows.n_features * sizeof(int32_t))
        else:
            for i in range(self.count):
                for p in range(rows.indptr[self.members[i]], rows.indptr[self.members[i] + 1]):
                    self.slot_of[rows.indices[p]] = 0
        self.slots_used = 0

    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil:
        self.write_rows(sources, n, out, False)

    cdef const double* evaluate_in_factors(
        self, const Py_ssize_t* sources, Py_ssize_t n, char* out, double* factors
    ) noexcept nogil:
        """A Gaussian is 2**product times a factor of each sample, if none is out of range."""
        cdef double largest = 0, room = 40 if self.loops.itemsize == 4 else 400
        cdef Py_ssize_t i
        for i in range(n):
            factors[i] = self.pairing.source_terms[sources[i]]
            largest = max(largest, factors[i])
        cdef bint in_range = largest < room and 4 * largest * self.largest_term < room * room
        if not (self.may_have_factors and in_range and n >= FACTORS_FROM):
            self.write_rows(sources, n, out, False)
            return NULL
        if not self.has_factors:
            for i in range(self.count):
                self.factors[i] = exp2(-self.pairing.target_terms[self.members[i]])
            self.has_factors = True
        for i in range(n):
            factors[i] = -factors[i]
        loops_for(False).exponential(factors, n)
        self.write_rows(sources, n, out, True)
        return self.factors

    cdef void write_rows(
        self, const Py_ssize_t* sources, Py_ssize_t n, char* out, bint in_factors
    ) noexcept nogil:
        cdef const Rows* rows = &self.pairing.sources.rows
        cdef Py_ssize_t j, d = rows.n_features, size = self.loops.itemsize
        cdef char* packed = self.values  # on the diagonal, the sources are packed already
        cdef const Loops* stored = loops_for(not rows.dense_is_double)
        cdef bint is_square = self.pairing.sources is self.pairing.targets
        if not self.by_feature and self.count == 1 and size == 8:  # packing would be most of it
            for j in range(n):
                (<double*>out)[j * self.width] = self.scale * stored.dot(
                    <const char*>rows.dense + sources[j] * d * stored.itemsize, rows.centre,
                    <double*>self.values, d,
                )
        elif not self.by_feature:
            if not (is_square and sources == self.members and n <= self.count):
                packed = self.weights
                for j in range(n):
                    self.loops.gather(rows, sources[j], packed + j * d * size, 1)
            gemm(self.loops, True, self.count, n, d, self.values, d, packed, d, self.scale,
                 out, self.width)
        for j in range(n):
            if self.by_feature:
                self.multiply_row(sources[j], out + j * self.width * size)
            if in_factors:
                self.loops.exponential(out + j * self.width * size, self.count)
            else:
                self.finish_row(sources[j], out + j * self.width * size)

    cdef void multiply_row(self, Py_ssize_t source, char* out) noexcept nogil:
        cdef const Rows* rows = &self.pairing.sources.rows
        cdef Py_ssize_t count = rows.n_features
        cdef const int32_t* slots = self.hits
        cdef const double* weights = <double*>self.weights
        if rows.dense:
            loops_for(False).gather(rows, source, self.weights, 1)
        elif self.slot_of:
            count = self.find_shared(rows, source)
        else:
            slots = rows.indices + rows.indptr[source]
            weights = rows.data + rows.indptr[source]
            count = rows.indptr[source + 1] - rows.indptr[source]
        self.inner_products(
            self.values, self.stride, slots, weights, count, self.scale, out,
            (self.count + LANES - 1) // LANES * LANES,
        )

    cdef Py_ssize_t find_shared(self, const Rows* rows, Py_ssize_t source) noexcept nogil:
        """List the slots and values of the source's features that some target has."""
        cdef const int32_t* indices = rows.indices
        cdef const int32_t* slot_of = self.slot_of
        cdef const double* data = rows.data
        cdef int32_t* hits = self.hits
        cdef double* weights = <double*>self.weights
        cdef Py_ssize_t p, shared = 0
        cdef int32_t slot
        for p in range(rows.indptr[source], rows.indptr[source + 1]):
            slot = slot_of[indices[p]]
            hits[shared] = slot - 1
            weights[shared] = data[p]
            shared += slot != 0  # a miss is overwritten: cheaper than a branch
        return shared

    cdef void finish_row(self, Py_ssize_t source, char* row) noexcept nogil:
        cdef double own = self.pairing.source_terms[source]
        cdef double far = far_float32 if self.loops.itemsize == 4 else far_float64
        if self.negligible and not own <= far:
            self.finish_far_row(source, row)
        elif self.map:
            self.map(row, self.terms, own, self.constant, self.degree, self.count)

    cdef void finish_far_row(self, Py_ssize_t source, char* row) noexcept nogil:
        cdef const Loops* loops = self.loops
        cdef double own = self.pairing.source_terms[source], other, exponent
        cdef Py_ssize_t i
        for i in range(self.count):
            other = load(loops, self.terms, i)
            exponent = load(loops, row, i) - other - own
            # Written so that an overflow to NaN is redone too.
            if not exponent + (own + other) * 256 * loops.roundoff < self.negligible:
                exponent = -self.scale / 2 * distance(
                    &self.pairing.targets.rows, self.members[i],
                    &self.pairing.sources.rows, source, self.difference,
                )
            store(loops, row, i, exponent)
        self.map(row, self.zeros, 0, self.constant, self.degree, self.count)


def map_products(
    VectorPairing pairing, const Py_ssize_t[::1] samples, const real[:, ::1] products,
    real[:, ::1] out, Py_ssize_t start, Py_ssize_t stop,
):
    """Turn rows start to stop of the inner products among `samples` into kernel values."""
    cdef Py_ssize_t first = 0, i, j, width = 1024
    cdef VectorPanel panel = VectorPanel(pairing, real is float, width, 2)
    cdef real scale = <real>panel.scale
    with nogil:
        while first < samples.shape[0]:
            panel.enlist(&samples[first], min(width, samples.shape[0] - first))
            for j in range(start, stop):
                for i in range(first, first + panel.count):
                    out[j, i] = scale * products[j, i]
                panel.finish_row(samples[j], <char*>&out[j, first])
            first += width
