"""Refuses, before any work, what cannot be fitted."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from svmkit._data.layout import check_width
from svmkit._fit.problems import ClassProblems, LabelProblems, Problems

MOST_MODELS = 5_000_000  # the pairs of about 3,000 classes
# the least that a linear fit holds at once
_COPIES_OF_ALL_WEIGHTS = 3
_VECTORS_PER_SOLVE = 6
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@cache
def physical_memory() -> float:
    """Return the bytes that the computer or container has, or infinity where it does not say."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, then the total memory
        return status[1] if ctypes.windll.kernel32.GlobalMemoryStatusEx(status) else math.inf
    if "SC_PHYS_PAGES" not in getattr(os, "sysconf_names", ()):
        return math.inf
    size = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            size = min(size, int(Path(path).read_text()))
    return size


def check_memory(size: float, job: str, remedy: str) -> None:
    """Raise unless `size` bytes fit in memory, beside a little for everything else."""
    if size > 0.9 * (memory := physical_memory()):
        raise ValueError(
            f"{job} needs {size / 1e9:,.1f} GB, and this computer has {memory / 1e9:,.1f} GB. "
            + remedy
        )


def check_weights_fit(n_models: int, n_features: int) -> None:
    """Raise unless linear models with this many weights can be indexed, and fitted in memory."""
    check_width(n_features)
    size = 8 * n_features * (_COPIES_OF_ALL_WEIGHTS * n_models + _VECTORS_PER_SOLVE)
    job = f"A linear model with {n_features:,} features"
    check_memory(size, job, "Drop the empty columns, or hash into fewer.")


def check_models_fit(problems: Problems, weights_per_model: int, n_coef_rows: int) -> None:
    """Raise unless the binary models' weights, and so many coefficients a sample, fit in memory."""
    n_models = len(problems)
    n_samples = len(problems.weights)
    size = 8 * (2 * n_coef_rows * n_samples + n_models * (weights_per_model + 12))
    if not isinstance(problems, ClassProblems):
        if n_models > 1:
            check_memory(size, f"A y with {n_models:,} columns", "Fit fewer of them at a time.")
    elif n_models > MOST_MODELS or size > physical_memory():
        raise ValueError(
            f"y has {problems.scheme.n_classes:,} classes in {n_samples:,} samples, which needs "
            f"{n_models:,} binary models and {size / 1e9:.1f} GB; the limits are {MOST_MODELS:,} "
            "models and this computer's memory. If y is a quantity or an identifier rather than a "
            "class, use a regressor such as SVR. Otherwise, multi_class='ovr' needs only one "
            "binary model per class."
        )


def check_nu_feasible(nu: float, problems: Problems) -> None:
    """Raise unless, in every problem, each side holds at least nu / 2 of the weight."""
    if not len(problems.fitted):
        return
    limit, cause = _most_nu(problems)
    if nu > limit * (1 + 1e-12):
        digits = 3 - math.floor(math.log10(limit))
        shown = math.floor(limit * (1 + 1e-12) * 10**digits) / 10**digits
        raise ValueError(
            f"nu={nu:g} is infeasible: {cause}, so nu can be at most {shown:g}. Lower nu, or set "
            "class_weight='balanced'."
        )


def _most_nu(problems: Problems) -> tuple[float, str]:
    """Return the largest feasible nu, and what sets it."""
    if isinstance(problems, LabelProblems):
        totals = problems.labels.totals[problems.fitted]
        shares = totals.min(axis=1) / totals.sum(axis=1)
        label = problems.fitted[shares.argmin()]
        return 2 * shares.min(), f"label {label} is too rare or too common"
    assert isinstance(problems, ClassProblems)
    totals = problems.labels.totals
    present = np.flatnonzero(totals)
    light = present[totals[present].argmin()]
    whole = totals[light] + totals.max() if problems.scheme.is_pairwise else totals.sum()
    cause = f"class {problems.labels.classes[light]} is too small beside the others"
    return 2 * totals[light] / whole, cause
