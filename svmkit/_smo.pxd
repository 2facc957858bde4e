from svmkit._gram.kernel_rows cimport KernelRows
from svmkit._native.table cimport Candidates, Loops
from svmkit._qp.variables cimport Variables


cdef class WorkingSet:
    cdef Variables variables
    cdef const Loops* loops
    cdef KernelRows kernel_rows
    cdef char* scratch
    cdef double* beta_before
    cdef double leeway, relaxation, largest
    cdef readonly double squared_rounding
    cdef double[2] centres
    cdef int touched
    cdef Candidates[2] groups

    cdef void reset(self) noexcept nogil
    cdef long descend(self, double goal, long limit) noexcept nogil
    cdef void begin_sweep(self) noexcept nogil
    cdef long sweep(self, double goal, long limit) noexcept nogil
    cdef void touch(self, int i) noexcept nogil
    cdef double step(self, int i, int j, double slope) noexcept nogil
    cdef void refresh_offsets(self, Py_ssize_t i) noexcept nogil
    cdef void end_sweep(self, bint keeps_gradient) noexcept nogil
