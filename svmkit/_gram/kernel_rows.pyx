"""The square kernel block of a working set, read one row at a time.

SMO reads only the rows of the variables that it moves, so where a single row is cheap to make,
it is made when first read.
"""

from contextlib import suppress

import numpy as np

from svmkit._gram.panel cimport Pairing, Panel
from svmkit._native.dispatch cimport loops_for
from svmkit._gram.stored cimport Selection, Stored
from svmkit._native.memory cimport aligned, allocate, release

# Memory this large goes back to the system when freed, and fresh pages must be zeroed.
cdef Py_ssize_t RECYCLED_FROM = 16 << 20


cdef class KernelRows:
    def __init__(self, members, diagonal, bint float32):
        cdef Py_ssize_t i
        self.members = members
        self.diagonal = diagonal
        self.loops = loops_for(float32)
        self.table = <char**>allocate(self.members.shape[0] * sizeof(char*))
        for i in range(self.members.shape[0]):
            self.table[i] = NULL

    def __del__(self):
        if self.recycled is not None:
            self.recycled.append(self.memory)

    def __dealloc__(self):
        release(self.table)

    cdef reserve(self, Py_ssize_t width, list recycled):
        """Rows are handed out in order, so only the pages in use are ever touched."""
        self.length = (width * self.loops.itemsize + 63) // 64 * 64
        size = (self.members.shape[0] + 1) * self.length
        if size > RECYCLED_FROM:
            self.recycled = recycled
            with suppress(IndexError):
                self.memory = recycled.pop()
        if self.memory is None or len(self.memory) < size:
            self.memory = np.empty(size + size // 8, "B")
        cdef unsigned char[::1] memory = self.memory
        self.spare = aligned(&memory[0])

    cdef const char* get(self, Py_ssize_t i) noexcept nogil:
        if not self.table[i]:
            self.table[i] = self.spare
            self.spare += self.length
            self.compute(i, self.table[i])
        return self.table[i]

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        pass


cdef class BlockRows(KernelRows):
    """The rows of a C-ordered block."""

    def __init__(self, block):
        cdef unsigned char[:, ::1] view = block.view("B")
        cdef Py_ssize_t i
        super().__init__(np.arange(len(block)), block.diagonal().astype(float), block.itemsize == 4)
        self.memory = block
        for i in range(view.shape[0]):
            self.table[i] = <char*>&view[i, 0]


cdef class ComputedRows(KernelRows):
    """Rows computed from the samples `members`."""

    cdef Panel panel

    def __init__(self, Pairing pairing, members, diagonal, bint float32, list recycled):
        super().__init__(members, diagonal, float32)
        self.panel = pairing.panel(float32, len(members), 1)
        self.reserve(self.panel.width, recycled)
        with nogil:
            self.panel.pack(&self.members[0], self.members.shape[0])

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        self.panel.evaluate(&self.members[i], 1, out)


cdef class GatheredRows(KernelRows):
    """Rows picked at the indices `members` of a stored matrix. A run is read where it is."""

    cdef Stored stored
    cdef Selection selection

    def __init__(self, Stored stored, members, diagonal, bint float32, list recycled):
        cdef Py_ssize_t i
        super().__init__(members, diagonal, float32)
        self.stored = stored
        self.selection = stored.select(self.members)
        if not stored.is_in_place(&self.selection, self.loops):
            self.reserve(len(members), recycled)
            return
        for i in range(self.members.shape[0]):
            self.table[i] = <char*>stored.row(self.members[i], 0)
            self.table[i] += self.members[0] * self.loops.itemsize

    cdef void compute(self, Py_ssize_t i, char* out) noexcept nogil:
        self.stored.gather(self.members[i], &self.selection, self.loops, out)
