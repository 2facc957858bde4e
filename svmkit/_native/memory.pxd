# Scratch memory that starts on a cache line: a vector load across two lines costs double.

from libc.stdlib cimport free, malloc


cdef inline char* aligned(void* memory) noexcept nogil:
    """Return the start of the next cache line, 1 to 64 bytes on."""
    return <char*>memory + 64 - <size_t>memory % 64


cdef inline char* allocate(Py_ssize_t size) except NULL:
    cdef char* memory = <char*>malloc(size + 64)
    if not memory:
        raise MemoryError(f"Could not allocate {size} bytes of scratch memory.")
    cdef char* start = aligned(memory)
    (start - 1)[0] = start - memory
    return start


cdef inline void release(void* start) noexcept nogil:
    if start:
        free(<char*>start - (<char*>start - 1)[0])
