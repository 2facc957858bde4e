"""How problems on the same samples share kernel values: labels, targets, or classes in turn."""

from typing import NamedTuple

from svmkit._plan.dual import Plan, Settings, plan_dual, side_by_side
from svmkit._plan.storage import KernelCosts, Origin, Storage

# Problems, from which the whole matrix is quicker than a band: they then run side by side.
_HELD_BEFORE_BANDS = 4


class SharedPlan(NamedTuple):
    plan: Plan  # of the one solver
    side_by_side: int  # problems


def plan_shared(
    costs: KernelCosts,
    n_samples: int,
    n_variables: int,
    settings: Settings,
    n_problems: int,
    n_tasks: int,
) -> SharedPlan:
    """Plan for `n_problems`, which with their calibration folds make `n_tasks` solves."""

    def planned(reads: float | None) -> Plan:
        return plan_dual(costs, n_samples, settings, n_tasks, n_variables, reads)

    plan = planned(None)
    if n_problems == 1 or costs.origin is Origin.HELD:
        return SharedPlan(plan, plan.side_by_side)
    if plan.may_hold or (plan.band_capacity and n_problems >= _HELD_BEFORE_BANDS):
        plan = planned(1)  # between them, they read most of it
    if plan.storage is Storage.CACHED:  # which serves one problem at a time
        return SharedPlan(plan, plan.side_by_side)
    # The working sets may take what the matrix leaves of the budget.
    left = settings.cache_bytes
    if plan.storage is Storage.HELD:
        left -= costs.matrix_bytes(n_samples)
    at_once = side_by_side(costs, n_samples, plan.problem_bytes, left)
    return SharedPlan(plan, max(at_once, plan.side_by_side))
