from svmkit._native.table cimport Loops

ctypedef struct Quarter:
    const char* start
    Py_ssize_t row_stride, column_stride


cdef class Stored:
    cdef object arrays
    cdef Quarter[2][2] quarters
    cdef Py_ssize_t split
    cdef bint is_double

    cdef void gather(
        self, Py_ssize_t row, const Py_ssize_t* columns, Py_ssize_t count, const Loops* loops,
        char* out,
    ) noexcept nogil
