"""Pictures of margins, searches and kernels. Needs matplotlib, from the extra ``plot``."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    raise ImportError("svmkit.plot needs matplotlib. Install it with: pip install matplotlib")

from svmkit.plot._kernel import KernelDisplay
from svmkit.plot._margin import MarginDisplay
from svmkit.plot._search import SearchDisplay

__all__ = ["KernelDisplay", "MarginDisplay", "SearchDisplay"]
