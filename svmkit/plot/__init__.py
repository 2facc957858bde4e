"""Pictures of margins, searches and kernels. Needs matplotlib, from the extra ``plot``."""

from svmkit._extras import needs_extra

with needs_extra("plot"):
    import matplotlib  # noqa: F401

from svmkit.plot._kernel import KernelDisplay
from svmkit.plot._margin import MarginDisplay
from svmkit.plot._search import SearchDisplay

__all__ = ["KernelDisplay", "MarginDisplay", "SearchDisplay"]
