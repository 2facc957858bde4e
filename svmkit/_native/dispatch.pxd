from svmkit._native.table cimport Loops


cdef const Loops* loops_for(bint float32) noexcept nogil
