from svmkit._native.table cimport Loops


cdef class KernelRows:
    cdef const Loops* loops
    cdef const Py_ssize_t[::1] members
    cdef const double[::1] diagonal
    cdef object memory
    cdef list recycled
    cdef char** table
    cdef char* spare
    cdef Py_ssize_t length

    cdef reserve(self, Py_ssize_t width, list recycled)
    cdef const char* get(self, Py_ssize_t i) noexcept nogil
    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil
