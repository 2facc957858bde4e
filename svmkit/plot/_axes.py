"""What the displays share."""

from typing import Any

import matplotlib.pyplot as plt


def literal(text: Any) -> str:
    """Return the user's text such that matplotlib does not read it as mathematics."""
    return str(text).replace("$", r"\$")


class Display:
    ax_: Any
    figure_: Any

    def _begin(self, ax: Any) -> Any:
        self.ax_ = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = self.ax_.figure
        return self.ax_
