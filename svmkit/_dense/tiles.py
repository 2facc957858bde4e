"""How a matrix is cut into tasks. No edge depends on the threads, so no result does."""

# In rows or columns. A product of TILE_HEIGHT x EDGE x EDGE is near the peak speed of BLAS, and
# takes some ten milliseconds, which is how long Ctrl-C waits.
EDGE = 384
TILE_HEIGHT = 4 * EDGE


def spans(start: int, stop: int, length: int) -> list[slice]:
    """Cut a range into slices of this length, and a last shorter one."""
    return [slice(first, min(first + length, stop)) for first in range(start, stop, length)]


def lower_tiles(n: int) -> list[tuple[slice, slice]]:
    """Return the rows and columns of tiles over a lower triangle. Diagonal ones are square."""
    return [
        (rows, columns)
        for columns in spans(0, n, EDGE)
        for rows in (*spans(columns.stop, n, TILE_HEIGHT), columns)
    ]
