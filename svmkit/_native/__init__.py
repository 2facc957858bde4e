"""Chooses the build of the hot loops that suits this processor."""

import os
from importlib import import_module
from importlib.util import find_spec

from svmkit._compat import processor_runs


def usable_instruction_sets() -> list[str]:
    """Return the builds that this processor can run, fastest first."""
    usable = [
        name
        for name in ("avx512", "avx2")
        if processor_runs(name) and find_spec(f"{__name__}.loops_{name}")
    ]
    return [*usable, "baseline"]


def _choose() -> str:
    usable = usable_instruction_sets()
    chosen = os.environ.get("SVMKIT_INSTRUCTION_SET") or usable[0]
    if chosen not in usable:
        raise ImportError(f"SVMKIT_INSTRUCTION_SET is {chosen!r}, but this machine runs {usable}.")
    return chosen


INSTRUCTION_SET = _choose()
_loops = import_module(f"{__name__}.loops_{INSTRUCTION_SET}")
LOOPS_ADDRESS: int = _loops.ADDRESS
MAPS: dict[int, dict[str, int]] = _loops.MAPS
METRICS: dict[int, dict[str, tuple[int, int]]] = _loops.METRICS
