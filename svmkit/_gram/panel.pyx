"""The compiled form of a kernel, and sums and products of such forms.

A panel holds some *target* samples, packed for the kernel. Any *source* sample then yields one
contiguous kernel row against them.
"""

from scipy.linalg.cython_blas cimport dgemm, dgemv, sgemm, sgemv

from svmkit._native.dispatch cimport loops_for
from svmkit._native.memory cimport allocate, release
from svmkit._native.table cimport LANES, Loops


cdef void gemm(
    const Loops* loops, bint transposed, int m, int n, int k, const void* a, int lda,
    const void* b, int ldb, double scale, void* c, int ldc,
) noexcept nogil:
    """c = scale * a b, or scale * a' b, in BLAS's column order."""
    cdef char* form = "T" if transposed else "N"
    cdef double zero = 0
    cdef float scale32 = <float>scale, zero32 = 0
    cdef int step = 1, rows = k if transposed else m, columns = m if transposed else k
    if loops.itemsize == 8 and n == 1:
        dgemv(form, &rows, &columns, &scale, <double*>a, &lda, <double*>b, &step, &zero,
              <double*>c, &step)
    elif loops.itemsize == 8:
        dgemm(form, "N", &m, &n, &k, &scale, <double*>a, &lda, <double*>b, &ldb, &zero,
              <double*>c, &ldc)
    elif n == 1:
        sgemv(form, &rows, &columns, &scale32, <float*>a, &lda, <float*>b, &step, &zero32,
              <float*>c, &step)
    else:
        sgemm(form, "N", &m, &n, &k, &scale32, <float*>a, &lda, <float*>b, &ldb, &zero32,
              <float*>c, &ldc)


cdef class Pairing:
    """A kernel between two sets of samples."""

    cdef Panel panel(self, bint float32, Py_ssize_t capacity, Py_ssize_t batch):
        """Return room for `capacity` targets, to meet at most `batch` sources at a time."""
        raise NotImplementedError


cdef class Panel:
    """Rows of output are `width` numbers apart; that is the capacity if LANES divides it."""

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        """Pack these targets. `members` must outlive its use; `clear` before the next `pack`."""

    cdef void clear(self) noexcept nogil:
        pass

    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil:
        """Write one kernel row for each source."""

    cdef const double* evaluate_in_factors(
        self, const Py_ssize_t* sources, Py_ssize_t n, char* out, double* factors
    ) noexcept nogil:
        """As `evaluate`, but it may leave out a factor of each source and each target.

        It then writes the sources' to `factors`, and returns the targets'. Otherwise NULL.
        """
        self.evaluate(sources, n, out)
        return NULL


cdef class BlendPairing(Pairing):
    """own * first + both * first * second + other * second. With no second, own * first."""

    cdef Pairing first, second
    cdef double own, both, other

    def __init__(self, Pairing first, Pairing second, double own, double both, double other):
        self.first = first
        self.second = second
        self.own = own
        self.both = both
        self.other = other

    cdef Panel panel(self, bint float32, Py_ssize_t capacity, Py_ssize_t batch):
        return BlendPanel(self, float32, capacity, batch)


cdef class BlendPanel(Panel):
    cdef BlendPairing pairing
    cdef Panel first, second
    cdef char* others

    def __init__(self, BlendPairing pairing, bint float32, Py_ssize_t capacity, Py_ssize_t batch):
        self.pairing = pairing
        self.loops = loops_for(float32)
        self.width = (capacity + LANES - 1) // LANES * LANES
        self.first = pairing.first.panel(float32, self.width, batch)
        self.second = Panel()
        if pairing.second is not None:
            self.second = pairing.second.panel(float32, self.width, batch)
            self.others = allocate(batch * self.width * self.loops.itemsize)

    def __dealloc__(self):
        release(self.others)

    cdef void pack(self, const Py_ssize_t* members, Py_ssize_t count) noexcept nogil:
        self.count = count
        self.first.pack(members, count)
        self.second.pack(members, count)

    cdef void clear(self) noexcept nogil:
        self.first.clear()
        self.second.clear()

    cdef void evaluate(self, const Py_ssize_t* sources, Py_ssize_t n, char* out) noexcept nogil:
        cdef Py_ssize_t j, row_bytes = self.width * self.loops.itemsize
        cdef char* others = self.others if self.others else out
        self.first.evaluate(sources, n, out)
        self.second.evaluate(sources, n, others)
        for j in range(n):
            self.loops.blend(
                out + j * row_bytes, others + j * row_bytes, self.pairing.own, self.pairing.both,
                self.pairing.other, self.count,
            )
