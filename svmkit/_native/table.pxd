# The interface of the hot loops. Each build exports two tables: float32, then float64.
# A `void*` argument points to numbers of the table's type.

from libc.stdint cimport int32_t, uint16_t

cdef enum:
    LANES = 64  # `InnerProducts` work on multiples of this many targets
    INDEX_BITS = 12  # `scan` and `partner` address at most 2**12 variables
    FIXED_ONE = 65535  # 1 in 16-bit fixed point

ctypedef struct Rows:
    Py_ssize_t n_features
    const void* dense  # C order; NULL if the rows are sparse
    bint dense_is_double
    const double* centre  # subtracted from dense rows as they are read
    const Py_ssize_t* indptr
    const int32_t* indices
    const double* data

ctypedef struct Candidates:
    # The variables of one group. A variable that cannot rise has rise = -inf; one that
    # cannot fall has fall = +inf.
    void* gradient
    const void* rise
    const void* fall
    const void* diagonal
    int start, stop
    int riser, faller  # with the largest gradient + rise, and the smallest gradient + fall
    double high, low  # those two values

# Turns a kernel row's scaled inner products into kernel values. `terms` are the targets', and `own`
# is the source's.
ctypedef void (*Map)(
    void* values, const void* terms, double own, double constant, int degree, Py_ssize_t n
) noexcept nogil
# Writes a source's scaled inner products with a panel of targets that is stored by feature.
ctypedef void (*InnerProducts)(
    const void* panel, Py_ssize_t stride, const int32_t* slots, const double* weights,
    Py_ssize_t count, double scale, void* out, Py_ssize_t width,
) noexcept nogil
# One feature's part of a distance.
ctypedef double (*Difference)(double a, double b) noexcept nogil

ctypedef struct Loops:
    Py_ssize_t itemsize
    double roundoff
    void (*gather)(const Rows*, Py_ssize_t, void*, Py_ssize_t) noexcept nogil
    double (*dot)(const void*, const double*, const double*, Py_ssize_t) noexcept nogil
    void (*axpy)(const void*, const double*, double, double*, Py_ssize_t) noexcept nogil
    void (*exponential)(void*, Py_ssize_t) noexcept nogil
    void (*blend)(void*, const void*, double, double, double, Py_ssize_t) noexcept nogil
    void (*add_scaled)(double*, const void*, double, Py_ssize_t) noexcept nogil
    void (*pick)(const void*, const Py_ssize_t*, void*, Py_ssize_t) noexcept nogil
    double (*inner)(const void*, const double*, Py_ssize_t) noexcept nogil
    # These two take float32 in both tables.
    void (*to_fixed)(const float*, uint16_t*, Py_ssize_t) noexcept nogil
    void (*fixed_add)(const uint16_t*, float, float, float*, Py_ssize_t) noexcept nogil
    void (*scan)(Candidates*, const void*, const void*, double) noexcept nogil
    int (*partner)(const Candidates*, const void*) noexcept nogil


cdef inline double load(const Loops* loops, const void* array, Py_ssize_t i) noexcept nogil:
    if loops.itemsize == 8:
        return (<const double*>array)[i]
    return (<const float*>array)[i]


cdef inline void store(const Loops* loops, void* array, Py_ssize_t i, double x) noexcept nogil:
    if loops.itemsize == 8:
        (<double*>array)[i] = x
    else:
        (<float*>array)[i] = <float>x
