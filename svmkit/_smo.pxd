from svmkit._gram.panel cimport Panel
from svmkit._native.table cimport Candidates, Loops
from svmkit._solver.variables cimport Variables


cdef class WorkingSet:
    cdef Variables variables
    cdef const Loops* loops
    cdef Panel panel
    cdef object arrays
    cdef const Py_ssize_t* members
    cdef char** lines
    cdef char* spare
    cdef char* scratch
    cdef double* settled
    cdef Candidates[2] groups

    cdef const char* line(self, Py_ssize_t i) noexcept nogil
    cdef void begin_sweep(self) noexcept nogil
    cdef long sweep(self, double goal, long limit) noexcept nogil
    cdef double step(self, int i, int j, double slope) noexcept nogil
    cdef void refresh_offsets(self, Py_ssize_t i) noexcept nogil
    cdef void end_sweep(self) noexcept nogil
