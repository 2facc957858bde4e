from svmkit._native.table cimport Loops


cdef class Pairing:
    cdef Panel panel(self, bint float32, Py_ssize_t capacity, Py_ssize_t batch)


cdef class Panel:
    cdef const Loops* loops
    cdef Py_ssize_t count, width

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil
    cdef void clear(self) noexcept nogil
    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil
    cdef const double* evaluate_in_factors(
        self, const Py_ssize_t* sources, Py_ssize_t n, char* out, double* factors
    ) noexcept nogil


cdef void gemm(
    const Loops* loops, bint transposed, int m, int n, int k, const void* a, int lda,
    const void* b, int ldb, double scale, void* c, int ldc,
) noexcept nogil
