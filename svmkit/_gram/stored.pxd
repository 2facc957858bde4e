from svmkit._native.table cimport Loops

ctypedef struct Quarter:
    const char* start
    Py_ssize_t row_stride, column_stride

# Some columns. Where those of the first block come first, `split` counts them; otherwise it is -1.
ctypedef struct Selection:
    const Py_ssize_t* columns
    Py_ssize_t count, split
    bint[2] is_run  # whether a side's columns are consecutive


cdef class Stored:
    cdef object arrays
    cdef Quarter[2][2] quarters
    cdef Py_ssize_t split
    cdef bint is_double

    cdef Selection select(self, const Py_ssize_t[::1] columns) noexcept nogil
    cdef const char* row(self, Py_ssize_t row, int side) noexcept nogil
    cdef bint is_in_place(self, const Selection* selection, const Loops* loops) noexcept nogil
    cdef void gather(
        self, Py_ssize_t row, const Selection* selection, const Loops* loops, char* out
    ) noexcept nogil
