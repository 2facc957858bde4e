"""Chooses the build of the hot loops that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec

import numpy as np

# NumPy's names for the x86-64-v4 and -v3 feature levels: from 2.4 on, and before.
_FEATURE_LEVELS = {"avx512": {"X86_V4", "AVX512_SKX"}, "avx2": {"X86_V3", "AVX2"}}


def usable_instruction_sets() -> list[str]:
    """Return the builds that this processor can run, fastest first."""
    report = np.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*report.get("baseline", ()), *report.get("found", ())}
    usable = [
        name
        for name, level in _FEATURE_LEVELS.items()
        if features & level and find_spec(f"{__name__}.loops_{name}")
    ]
    return [*usable, "baseline"]


def _choose() -> str:
    usable = usable_instruction_sets()
    chosen = os.environ.get("SVMKIT_INSTRUCTION_SET") or usable[0]
    if chosen not in usable:
        raise ImportError(f"SVMKIT_INSTRUCTION_SET is {chosen!r}, but this machine runs {usable}.")
    return chosen


INSTRUCTION_SET = _choose()
LOOPS_ADDRESS: int = import_module(f"{__name__}.loops_{INSTRUCTION_SET}").ADDRESS
