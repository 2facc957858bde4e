"""How the fits of a search share memory and threads."""

from __future__ import annotations

import math

from svmkit._plan.dual import Settings, plan_dual
from svmkit._plan.storage import KernelCosts

#: Fits that may each have a cache of kernel rows at one time, on equal shares of `cache_size`.
ROW_CACHES = 4
#: Samples, up to which a path of C keeps the kernel rows that SMO has read.
KEEPS_ROWS_UP_TO = 4000
#: Margins of one model on one fold, up to which those of a whole path are computed together.
MOST_KNOWN_MARGINS = 1 << 20
_PATH_BYTES = 512 << 20  # for the working sets of all paths that run at once
_PARALLEL_FROM = 300  # samples, below which a fit is mostly Python


def search_reads(costs: KernelCosts, n_samples: int) -> float:
    """Return `reads` for `holds_matrix`."""
    return 0 if costs.is_tall(n_samples) else math.inf


def paths_side_by_side(costs: list[KernelCosts], n_samples: int, settings: Settings) -> int:
    """Return how many paths, on matrices with these costs, may run at once."""
    if not costs[0].is_thread_safe or n_samples < _PARALLEL_FROM:
        return 1
    each = plan_dual(costs[0], n_samples, settings, reads=0).problem_bytes
    most = max(1, _PATH_BYTES // (each + 2 * n_samples**2 * settings.keeps_rows))
    return most if all(own.has_cheap_rows for own in costs) else min(most, ROW_CACHES)
