"""How the pairs of classes share kernel values, and which are solved in compiled batches."""

import math
from typing import NamedTuple

import numpy as np

from svmkit._plan.dual import FLOAT64_UP_TO, Settings
from svmkit._plan.storage import (
    FLOAT64_SLOWDOWN,
    KernelCosts,
    Origin,
    expected_reads,
    holds_matrix,
)
from svmkit._typing import Indices, Mask

_CYCLES_OF_PYTHON = 1e6  # in one run of the general solver
_GROUP_SAMPLES = 512  # the block between two such groups stays in L2, and repays a batch's Python
_GROUP_SPARE_BYTES = 16 << 20  # for the groups' own blocks, whatever `cache_size`
_PADDED_ENTRIES = 1 << 15  # in one array of a batch, a dozen of which stay in L2
_PARALLEL_FROM_VALUES = 200_000  # in all batches together
_SHARES = 8  # pairs with caches side by side; more threads help within each
_LEAST_SHARE_BYTES = 100 << 20  # below which a large pair loses more than a thread gains
_POLISHED_PAIRS = 100  # with more, the further digits would no longer come for next to nothing


class BatchPlan(NamedTuple):
    #: Ascending classes. A batch has all pairs within one group, or between two.
    groups: list[Indices]
    polishes: bool
    is_parallel: bool


def plan_batches(costs: KernelCosts, sizes: Indices, settings: Settings) -> BatchPlan:
    """Choose the classes whose pairs SMO solves in less time than Python takes to pose them.

    `sizes` has the number of samples in each class.
    """
    k = len(sizes)
    most = FLOAT64_UP_TO // (1 if sizes.sum() <= FLOAT64_UP_TO else 2)
    # All of a pair's block is computed, where SMO would read a part, or one that is held already.
    if k > 2 and costs.is_thread_safe and costs.origin is not Origin.HELD:
        most = max(most, int(math.sqrt(_CYCLES_OF_PYTHON / (FLOAT64_SLOWDOWN * costs.cycles))))
    classes = np.flatnonzero((sizes > 0) & (sizes <= most))
    if len(classes) < 2 or settings.max_steps >= 0:
        return BatchPlan([], False, False)
    n_samples = int(sizes[classes].sum())
    groups = [classes]
    if n_samples > _GROUP_SAMPLES:
        # A group ends with the class that takes it past `width`, so it can be twice as wide.
        fitting = max(settings.cache_bytes, _GROUP_SPARE_BYTES) // (16 * n_samples)
        width = max(1, min(_GROUP_SAMPLES, fitting))
        classes = classes[sizes[classes] <= fitting]
        group_of = (sizes[classes].cumsum() - sizes[classes]) // width
        groups = np.split(classes, 1 + np.flatnonzero(np.diff(group_of))) if len(classes) else []
    is_parallel = costs.is_thread_safe and n_samples**2 > _PARALLEL_FROM_VALUES
    return BatchPlan(groups, k * (k - 1) // 2 <= _POLISHED_PAIRS, is_parallel)


def split_batch(sizes: Indices) -> list[Indices]:
    """Return these problems in parts, whose arrays stay small when padded to their largest."""
    if len(sizes) * sizes.max(initial=0) <= _PADDED_ENTRIES:
        return [np.arange(len(sizes))] if len(sizes) else []
    left = np.argsort(-sizes, kind="stable")
    parts = []
    while len(left):
        part, left = np.split(left, [max(1, _PADDED_ENTRIES // sizes[left[0]])])
        parts.append(part)
    return parts


def held_classes(costs: KernelCosts, sizes: Indices, budget: int) -> Mask:
    """Choose the classes whose own blocks are held for all their pairs, in half of `budget`."""
    order = np.argsort(sizes, kind="stable")
    held = np.zeros(len(sizes), bool)
    held[order] = np.cumsum([costs.matrix_bytes(size) for size in sizes[order]]) <= budget / 2
    held &= (sizes > 0) & [expected_reads(2 * size, len(sizes)) > 0 for size in sizes]
    return held & holds_pair(costs, 2 * int(sizes.max()))


def budget_shares(n_samples: Indices, budget: int) -> Indices:
    """Return the bytes for the kernel rows of each pair with so many samples.

    The number of threads plays no part, or the results would depend on it. A pair that is much of
    the whole work takes its turn with all of the budget, and fills the threads by itself.
    """
    work = n_samples.astype(float) ** 2
    share = max(budget // _SHARES, min(budget, _LEAST_SHARE_BYTES))
    return np.where(work > work.sum() / 4, budget, share)


def holds_pair(costs: KernelCosts, n_samples: int) -> bool:
    """Whether a pair of classes with held blocks gains by holding the one between them too."""
    return holds_matrix(costs, n_samples, math.inf, reads=1)
