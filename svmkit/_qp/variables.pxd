from libc.math cimport INFINITY


cdef class Variables:
    cdef readonly object table, samples
    cdef readonly Py_ssize_t size, split
    cdef readonly double epsilon
    # The rows of `table`: beta, gradient, lower and upper.
    cdef double* b
    cdef double* f
    cdef const double* floor
    cdef const double* ceiling

    cdef Py_ssize_t boundary(self, int group) noexcept nogil
    cdef void find_extremes(self, int group, double* high, double* low) noexcept nogil
    cdef double find_gap(self) noexcept nogil
    cdef void find_distances(self, double* out) noexcept nogil
    cdef double find_threshold(self, int group) noexcept nogil


cdef inline double offset_below(double b, double ceiling, double epsilon) noexcept nogil:
    cdef double slope = epsilon if b < 0 else -epsilon
    return slope if b < ceiling else -INFINITY


cdef inline double rise_offset(Variables v, Py_ssize_t i) noexcept nogil:
    """What to add to the gradient for the objective's gain per unit of rise."""
    return offset_below(v.b[i], v.ceiling[i], v.epsilon)


cdef inline double fall_offset(Variables v, Py_ssize_t i) noexcept nogil:
    """What to add to the gradient for the objective's loss per unit of fall."""
    return -offset_below(-v.b[i], -v.floor[i], v.epsilon)


cdef inline double rise_limit(Variables v, Py_ssize_t i) noexcept nogil:
    """Where a rise must stop: at the bound, or at the kink of epsilon * |b|."""
    return 0 if v.epsilon and v.b[i] < 0 else v.ceiling[i]


cdef inline double fall_limit(Variables v, Py_ssize_t i) noexcept nogil:
    return 0 if v.epsilon and v.b[i] > 0 else v.floor[i]
