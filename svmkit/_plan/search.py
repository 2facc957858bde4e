"""How many fits on one matrix share memory, threads and solutions."""

import math

from svmkit._plan.dual import FEATURES_FROM, FLOAT64_UP_TO, LARGEST_SET, Settings, plan_dual
from svmkit._plan.storage import KernelCosts, holds_matrix

#: Fits that may each have a cache of kernel rows at one time, on equal shares of `cache_size`.
ROW_CACHES = 4
#: Samples, up to which a path of C keeps the kernel rows that SMO has read.
KEEPS_ROWS_UP_TO = LARGEST_SET
#: Margins of one model on one fold, beyond which they exist only a chunk at a time.
MOST_KNOWN_MARGINS = 1 << 20
#: The share of `tol` that a fit aims for if its start has seen the held-out labels. What is left of
#: them in a held-out margin is up to some forty times the gap.
SEEDED_TOL = 0.01
#: Times `tol`: the least that a seed's margins must span, for such a trace to reorder none of them.
LEAST_SEED_SPREAD = 10
#: Small folds in one batch, up to which they go on to many more digits, as a plain fit does.
POLISHED_FOLDS = 25
#: Variables in a problem of the compiled batch, which is one working set.
LARGEST_BATCHED = LARGEST_SET
#: Stratified splits that a permutation test keeps: one for each order of up to four classes.
KEPT_SPLITS = 24

_FOLDS_AT_A_TIME = 500  # of a permutation test, each of which holds a y
# Jobs for each thread in a wave. Fewer would leave threads idle at its end, and more matrices cost
# fresh memory. While those take no more than so many bytes, a wave may have the second number.
_JOBS_PER_THREAD = 2
_SMALL_WAVE_BYTES = 128 << 20
_JOBS_PER_THREAD_IF_SMALL = 64
_PATH_BYTES = 512 << 20  # for the working sets of all jobs that run at once
_PARALLEL_FROM = 300  # samples in all folds of a job, below which it is mostly Python
_CACHED_IN_FLOAT64 = 600  # samples, whose float64 matrix stays in the processor's cache
# The share of the samples that a fold leaves out, up to which the fit on all is the better start.
_SEEDS_UP_TO_SHARE = 0.06
_LEAST_SEEDED_FOLDS = 8  # to repay that fit
# Binary problems, beyond which a fit's own batches of pairs are quicker than batches of folds.
_MOST_BATCHED_PROBLEMS = 64
# For one call of a batch: the entries of an array, a dozen of which stay in L2; and the squared
# sizes of problems without a seed, which take some milliseconds.
_BATCH_ENTRIES = 1 << 15
_BATCH_VALUES = 2_000_000
# Cells between two reports of progress, and the arrays of solutions that they may keep.
_MOST_CELLS = 10
_MOST_SOLUTIONS = 256
# The share of the samples in use, from which reading whole rows in place beats gathering them.
_IN_PLACE_FROM_SHARE = 0.6


def holds_for_search(costs: KernelCosts, n_samples: int, n_fits: int, budget: float) -> bool:
    """Whether to hold a matrix that so many fits read."""
    if n_fits == 1 and costs.has_cheap_rows:
        return False
    return holds_matrix(costs, n_samples, budget, 0 if costs.is_tall(n_samples) else math.inf)


def holds_products(costs: KernelCosts, n_kernels: int) -> bool:
    """Cheap inner products are computed again in less time than fresh memory for them takes."""
    return n_kernels > 1 and not costs.has_cheap_blocks


def in_float32(costs: KernelCosts, n_samples: int, problem_size: int, budget: float) -> bool:
    """Small problems are solved in float64, and would compute again what is held in float32."""
    is_small = problem_size <= FLOAT64_UP_TO and not costs.has_cheap_rows
    wants_float64 = is_small or n_samples <= _CACHED_IN_FLOAT64
    return costs.allows_float32 and not (wants_float64 and 16 * n_samples**2 <= budget)


def seeds_folds(n_folds: int, share_left_out: float, n_problems: int) -> bool:
    """Whether the folds start from the fit on all their samples."""
    is_near = n_folds >= _LEAST_SEEDED_FOLDS and share_left_out <= _SEEDS_UP_TO_SHARE
    return is_near and n_problems <= _MOST_BATCHED_PROBLEMS


def permutations_at_a_time(n_folds: int) -> int:
    """Permutations share jobs, unless each has folds enough to start from a fit of its own."""
    return 1 if n_folds * _SEEDS_UP_TO_SHARE >= 1 else _FOLDS_AT_A_TIME // n_folds


def batches_folds(costs: KernelCosts, n_samples: int, n_problems: int, settings: Settings) -> bool:
    """Whether problems on a matrix of so many samples go to the compiled batch first."""
    needs_features = n_samples > FEATURES_FROM and costs.is_tall(n_samples)
    is_plain = costs.has_cheap_rows and not needs_features and settings.max_steps < 0
    return is_plain and n_problems <= _MOST_BATCHED_PROBLEMS


def takes_all_samples(n_used: int, n_samples: int) -> bool:
    """Whether a batch has a variable for every sample of the matrix."""
    return _IN_PLACE_FROM_SHARE * n_samples <= n_used and n_samples <= LARGEST_BATCHED


def cells_at_a_time(n_problems: int) -> int:
    """Cells that are solved together read the same kernel rows, and all keep their solutions.

    A lone problem keeps its rows anyway.
    """
    return 1 if n_problems == 1 else min(_MOST_CELLS, _MOST_SOLUTIONS // n_problems)


def folds_per_job(n_samples: int, problem_size: int, is_seeded: bool) -> int:
    most = _BATCH_ENTRIES // n_samples
    return max(1, most if is_seeded else min(most, _BATCH_VALUES // problem_size**2))


def is_wave_full(n_jobs: int, n_bytes: int, n_threads: int) -> bool:
    """Whether a wave should end before one more matrix, with which it would hold `n_bytes`."""
    each = _JOBS_PER_THREAD if n_bytes > _SMALL_WAVE_BYTES else _JOBS_PER_THREAD_IF_SMALL
    return n_jobs >= each * n_threads


def jobs_side_by_side(
    costs: list[KernelCosts], n_samples: int, n_folds: int, settings: Settings
) -> int:
    """Return how many jobs of `n_folds`, on matrices with these costs, may run at once."""
    if not all(own.is_thread_safe for own in costs):
        return 1
    if n_samples * n_folds < _PARALLEL_FROM:
        return 1
    each = plan_dual(costs[0], n_samples, settings, reads=0).problem_bytes
    most = max(1, _PATH_BYTES // (each + 2 * n_samples**2 * settings.keeps_rows))
    return most if all(own.has_cheap_rows for own in costs) else min(most, ROW_CACHES)
