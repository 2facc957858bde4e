"""The sizes of the tiles that kernel values are computed in, and of each thread's share."""

import math
from typing import NamedTuple

from svmkit._plan.storage import FLOAT64_SLOWDOWN, KernelCosts

# In cycles: the least work worth waking a thread for, and the most between two looks at Ctrl-C.
_LEAST_SHARE = 4e5
_LONGEST_CALL = 1e8
# Shares of a block: a few, to balance the load; and for many cores more, each of so many cycles
# that the interpreter has time to hand them out.
_FEW_SHARES = 8
_MANY_SHARES = 48
_LEAST_OF_MANY = 1.5e6
_MOST_PARTIAL_SUMS = 1 << 19  # of a product whose sources are shared out too: 4 MB
_VECTOR = 16  # float32 values in the widest register
# Entries of a panel that stay in L2, so that single kernel rows are cheap whatever the features.
_CACHED_PANEL = 40_000
# Entries of the packed samples of a dense tile, which GEMM then streams through its own blocks.
_DENSE_PANEL = 1 << 21
# A block of few samples a side, at many cycles per value (some 1,500 features), uses a packed
# sample too seldom to pay for the fresh memory of large panels. It reuses those of this small tile.
_FEW_SAMPLES = 64
_WIDE_CYCLES = 100
_SMALL_TILE = 32, 8
#: Features of all samples that are multiplied at a time, where a block is summed over features.
FEATURE_CHUNK = 512
# For that: the features for each sample, from which it is quicker than tiles; the fewest chunks in
# a share; and the bytes for the sums of all shares.
_FEATURES_PER_SAMPLE = 4
_LEAST_CHUNKS = 4
_PARTIAL_SQUARES_BYTES = 64 << 20
#: Samples along each side of a block that goes through NumPy: it then takes half a megabyte.
BLOCK_EDGE = 256
# Cycles in a square block, from which its bands are worth sharing among threads.
PARALLEL_SQUARE_CYCLES = 4e6
# Of a product with a matrix in memory: the values, and the most samples a side, in one call.
GATHERED_VALUES = 1 << 20
GATHERED_SIDE = 4096
#: The values in one call where whole rows are streamed, and how much slower picking a value is.
STREAMED_VALUES = 1 << 22
GATHER_SLOWDOWN = 5
# Of a user's function: a guess at its cycles per value; the samples a side that it is asked for at
# a time; and those in a block of which only the diagonal is wanted.
FUNCTION_CYCLES = 100
FUNCTION_EDGE = 512
FUNCTION_DIAGONAL = 16
#: Samples a side in a block of a symmetric matrix, which is read again while it is in cache.
SYMMETRIC_EDGE = 768
#: Panels of a held band in one thread's share of a product: some 100 microseconds of work.
BAND_PANELS = 2


class Tiling(NamedTuple):
    width: int  # targets in a tile
    depth: int  # sources in a tile
    share: int  # targets that a thread takes at a time
    reach: int  # and sources
    span: int  # sources in one compiled call


def cycles_per_value(nonzeros: float, is_sparse: bool, is_euclidean: bool) -> float:
    """Return the cost of a float32 value, for samples with this many stored features."""
    features_per_cycle = 6 if not is_euclidean else 10 if is_sparse else 15
    return 1.5 + nonzeros / features_per_cycle


def tile_shape(n_features: int, uses_gemm: bool, float32: bool) -> tuple[int, int]:
    """Return targets by sources, such that a tile and what it is made from stay in cache."""
    if not uses_gemm:
        return (256 if n_features <= 128 else 64), 64
    if n_features < 100:
        return 256, 128 if float32 else 64
    edge = min(max(_DENSE_PANEL // n_features, 8), 1024)
    return edge, edge


def plan_tiles(
    shape: tuple[int, int],
    n_targets: int,
    n_sources: int,
    cycles: float,
    float32: bool,
    n_sums: int = 0,
) -> Tiling:
    """Divide a block into tiles of at most `shape`. The number of threads plays no part.

    A product has `n_sums` results, of which each range of sources needs its own.
    """
    if max(n_targets, n_sources) <= _FEW_SAMPLES and cycles >= _WIDE_CYCLES:
        shape = min(shape[0], _SMALL_TILE[0]), min(shape[1], _SMALL_TILE[1])
    width = _even_part(n_targets, shape[0])
    depth = _even_part(n_sources, shape[1])
    cycles *= 1 if float32 else FLOAT64_SLOWDOWN
    span = depth * max(1, int(_LONGEST_CALL / (cycles * width * depth)))
    total = cycles * n_targets * n_sources
    each = max(_LEAST_SHARE, min(total / _FEW_SHARES, max(total / _MANY_SHARES, _LEAST_OF_MANY)))
    strip = cycles * width * n_sources
    strips = max(1, int(min(each, _LONGEST_CALL / 16) / strip))
    ranges = max(1, min(int(strip / each + 0.5), _MOST_PARTIAL_SUMS // max(n_sums, 1)))
    reach = depth * math.ceil(n_sources / depth / ranges)
    return Tiling(width, depth, width * strips, reach, span)


def _even_part(total: int, most: int) -> int:
    """Return the size, in whole vectors if there are several, of equal parts of at most `most`."""
    if total <= most or most % _VECTOR:
        return min(total, most)
    return _VECTOR * math.ceil(total / math.ceil(total / most) / _VECTOR)


def feature_shares(n_samples: int, n_features: int, float32: bool) -> list[range]:
    """Return each share's chunks of features, if a square block is to be summed over features.

    Tiles of very long samples hold so few that packing them takes longer than multiplying.
    """
    most = _PARTIAL_SQUARES_BYTES // ((4 if float32 else 8) * n_samples**2)
    count = min(most, _FEW_SHARES, n_features // (_LEAST_CHUNKS * FEATURE_CHUNK))
    if count < 2 or n_features < _FEATURES_PER_SAMPLE * n_samples:
        return []
    chunks = range(0, n_features, FEATURE_CHUNK)
    return [chunks[len(chunks) * i // count : len(chunks) * (i + 1) // count] for i in range(count)]


def band_edge(n_samples: int) -> int:
    """Return the width of the bands in which one triangle of a square block is computed."""
    if n_samples < BLOCK_EDGE:
        return n_samples
    if n_samples > 16 * BLOCK_EDGE:
        return 2 * BLOCK_EDGE
    return math.ceil(n_samples / max(2, n_samples // BLOCK_EDGE))


def computes_rows_on_demand(costs: KernelCosts, n_samples: int) -> bool:
    """Whether SMO on so many samples computes each kernel row as it needs it, and not the block."""
    return costs.has_cheap_rows or n_samples * costs.panel_features <= _CACHED_PANEL
