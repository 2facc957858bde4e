cdef double rival_shares(double* values, Py_ssize_t k, Py_ssize_t label) noexcept nogil


cdef inline double shrunk(double value, double amount) noexcept nogil:
    """Move `value` towards zero by `amount`, but not past it."""
    return value - min(max(value, -amount), amount)
