"""SearchDisplay."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from svmkit._public import public
from svmkit._typing import Floats
from svmkit.plot._axes import Display, literal

_MOST_ANNOTATED_CELLS = 90


@public("svmkit.plot")
class SearchDisplay(Display):
    """A heat map of the mean cross-validated score over C and gamma.

    Parameters
    ----------
    Cs, gammas : list
        The values along the two axes.
    scores : ndarray of shape (len(Cs), len(gammas))
        The scores; NaN for a cell that was not tried.
    best : tuple of int
        The row and column of the cell to frame.

    Attributes
    ----------
    ax_, figure_, image_ : matplotlib objects
        What was drawn, and where.
    """

    def __init__(
        self, Cs: list[Any], gammas: list[Any], scores: Floats, best: tuple[int, int]
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.scores = scores
        self.best = best

    @classmethod
    def from_estimator(cls, estimator: BaseEstimator, *, ax: Axes | None = None) -> Self:
        """Plot a finished search. Each cell shows its best score over any other parameters.

        Parameters
        ----------
        estimator : SVCCV, SVRCV or GridSearchCV
            A fitted search over ``C``, and usually ``gamma``, possibly of a step in a Pipeline.
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        SearchDisplay
            The display.
        """
        check_is_fitted(estimator)
        results = getattr(estimator, "cv_results_", {})
        refit = getattr(estimator, "refit", None)
        means = results.get("mean_test_score", results.get(f"mean_test_{refit}"))
        cells = [
            {name.rpartition("__")[2]: value for name, value in params.items()}
            for params in results.get("params", ())
        ]
        if means is None or not any("C" in cell for cell in cells):
            raise ValueError(
                "SearchDisplay needs a search over C, with one metric or a named refit."
            )
        points = [(cell.get("C", "default"), cell.get("gamma", "default")) for cell in cells]
        Cs, gammas = (
            sorted(set(values), key=lambda value: (isinstance(value, str), value))
            for values in zip(*points, strict=True)
        )
        scores = np.full((len(Cs), len(gammas)), np.nan)
        for (C, gamma), mean in zip(points, means, strict=True):
            place = Cs.index(C), gammas.index(gamma)
            scores[place] = np.fmax(scores[place], mean)
        C, gamma = points[getattr(estimator, "best_index_", np.nanargmax(means))]
        return cls(Cs, gammas, scores, (Cs.index(C), gammas.index(gamma))).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the heat map, and frame the best cell.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        SearchDisplay
            The display.
        """
        ax = self._begin(ax)
        scores = self.scores
        # A few hopeless cells must not take up the colours that tell the good ones apart.
        low = np.nanquantile(scores, 0.3)
        high = np.nanmax(scores)
        self.image_ = ax.imshow(scores, origin="lower", aspect="auto", vmin=low, vmax=high)
        self.figure_.colorbar(self.image_, ax=ax, label="mean test score", extend="min")
        for axis, name, values in ((ax.xaxis, "gamma", self.gammas), (ax.yaxis, "C", self.Cs)):
            labels = [literal(v) if isinstance(v, str) else f"{v:.3g}" for v in values]
            axis.set_ticks(range(len(values)), labels)
            axis.set_label_text(name)
        ax.tick_params(axis="x", labelrotation=45 if len(self.gammas) > 6 else 0)
        if scores.size <= _MOST_ANNOTATED_CELLS:
            for row, column in np.argwhere(~np.isnan(scores)).tolist():
                colour = "black" if scores[row, column] > (low + high) / 2 else "white"
                text = f"{scores[row, column]:#.3g}"
                ax.text(column, row, text, ha="center", va="center", color=colour, size="x-small")
        row, column = self.best
        frame = 0.5 * np.array([[-1, 1, 1, -1, -1], [-1, -1, 1, 1, -1]])
        ax.plot(column + frame[0], row + frame[1], color="red", scalex=False, scaley=False)
        return self
