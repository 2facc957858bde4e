"""Gives compiled code the hot loops of the build that was chosen at import."""

from svmkit._native.table cimport Loops

from svmkit._native import LOOPS_ADDRESS

cdef const Loops* TABLES = <const Loops*><size_t>LOOPS_ADDRESS


cdef const Loops* loops_for(bint float32) noexcept nogil:
    return TABLES if float32 else TABLES + 1
