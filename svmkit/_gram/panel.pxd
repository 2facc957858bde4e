from libc.stdint cimport int32_t

from svmkit._gram.rows cimport RowSet
from svmkit._native.table cimport Loops

cpdef enum Shape:
    LINEAR
    POWER
    GAUSSIAN
    TANH


cdef class Pairing:
    cdef RowSet targets, sources
    cdef Shape shape
    cdef double scale, offset
    cdef int degree


cdef class Panel:
    cdef Pairing pairing
    cdef const Loops* loops
    cdef bint by_feature
    cdef const Py_ssize_t* members
    cdef Py_ssize_t count, width, stride, slots_used
    cdef char* values
    cdef char* half_norms
    cdef char* zeros
    cdef char* weights
    cdef int32_t* slot_of
    cdef int32_t* hits

    cdef void enlist(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil
    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil
    cdef void multiply_row(self, Py_ssize_t source, char* out) noexcept nogil
    cdef void finish_row(self, Py_ssize_t source, char* row) noexcept nogil


cdef const Loops* loops_for(bint single) noexcept nogil
cdef void gemm(
    const Loops* loops, bint transposed, int m, int n, int k, const void* a, int lda,
    const void* b, int ldb, double scale, void* c, int ldc,
) noexcept nogil
