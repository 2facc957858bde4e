cdef void project_on_simplex(double* values, Py_ssize_t k) noexcept nogil


cdef inline double shrunk(double value, double amount) noexcept nogil:
    """Move `value` towards zero by `amount`, but not past it."""
    return value - min(max(value, -amount), amount)
