"""MarginDisplay."""

from typing import Any, Self

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.utils import check_consistent_length, column_or_1d

from svmkit._data.collection import count
from svmkit._diagnosis.geometry import parts
from svmkit._diagnosis.subject import check_one_output, fitted_on, unwrapped
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._public import public
from svmkit._typing import Collection, Floats, Mask, Vector
from svmkit.plot._axes import Display, literal


@public("svmkit.plot")
class MarginDisplay(Display):
    """Where the samples lie relative to a model's margin.

    In two dimensions it shows the boundary, the margins (for two classes) and circled support
    vectors; with more features, a histogram of decision values. For a regressor it shows the tube,
    along the one feature or against the predictions.

    Parameters
    ----------
    estimator : estimator
        A fitted svmkit estimator, or a ``Pipeline`` or search that ends in one.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
        The samples. Support vectors are circled if these are the training samples.
    y : array-like of shape (n_samples,), default=None
        Their labels or targets; not needed for ``OneClassSVM``.
    grid_resolution : int, default=300
        Points along each axis at which the model is evaluated.

    Attributes
    ----------
    ax_, figure_ : matplotlib objects
        Where it was drawn.
    """

    def __init__(
        self,
        estimator: BaseEstimator,
        X: Collection,
        y: Vector | None = None,
        *,
        grid_resolution: int = 300,
    ) -> None:
        self.estimator = estimator
        self.X = X
        self.y = y
        self.grid_resolution = grid_resolution

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Collection,
        y: Vector | None = None,
        *,
        grid_resolution: int = 300,
        ax: Axes | None = None,
    ) -> Self:
        """Make the display, and draw it.

        Parameters
        ----------
        estimator, X, y, grid_resolution
            As for the class.
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        MarginDisplay
            The display.
        """
        return cls(estimator, X, y, grid_resolution=grid_resolution).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the picture that suits the model and the number of features.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        MarginDisplay
            The display.
        """
        svm, inner = unwrapped(self.estimator, self.X)
        check_one_output(svm, "MarginDisplay")
        if self.y is None and (is_classifier(svm) or is_regressor(svm)):
            raise ValueError(f"MarginDisplay needs y for a {type(svm).__name__}.")
        check_consistent_length(self.X, self.y)
        y = None if self.y is None else column_or_1d(self.y)
        points = self._points(svm)
        support = np.zeros(count(inner), bool)
        if isinstance(svm, SupportVectorEstimator) and fitted_on(svm, inner):
            support[svm.support_] = True
        self._begin(ax)
        self._legend: list[tuple[Any, str]] = []
        if is_regressor(svm) and y is not None:
            self._tube(svm, points, y.astype(float), support)
        elif points is not None and points.shape[1] == 2:
            self._plane(svm, points, y, support)
        else:
            self._histogram(svm, inner, y)
        if len(self._legend) <= 12:
            handles, names = zip(*self._legend, strict=True)
            # Named afterwards, because Matplotlib before 3.10 drops a name that starts with "_".
            legend = self.ax_.legend(handles, ["name"] * len(names), fontsize="small")
            for text, name in zip(legend.get_texts(), names, strict=True):
                text.set_text(name)
        return self

    def _points(self, svm: BaseEstimator) -> Floats | None:
        """Return X as coordinates, if it has one or two numeric features."""
        if getattr(svm, "kernel", None) == "precomputed":
            return None
        if sparse.issparse(self.X):
            return self.X.toarray() if self.X.shape[1] <= 2 else None
        if getattr(self.estimator, "n_features_in_", 3) > 2:
            return None
        try:
            return np.asarray(self.X, float)
        except ValueError:  # a column of text
            return None

    def _like_X(self, points: Floats) -> Any:
        names = getattr(self.X, "columns", None)
        return points if names is None else type(self.X)(dict(zip(names, points.T, strict=True)))

    def _name(self, column: int) -> str:
        return (
            literal(self.X.columns[column]) if hasattr(self.X, "columns") else f"feature {column}"
        )

    def _groups(
        self, svm: BaseEstimator, y: Collection, n_rows: int
    ) -> list[tuple[str, Mask, Any]]:
        """Return each class's name, samples and colour."""
        if not is_classifier(svm):
            return [("rows", np.ones(n_rows, bool), "C0")]
        k = len(svm.classes_)
        palette = (
            matplotlib.colormaps["tab10"] if k <= 10 else matplotlib.colormaps["turbo"].resampled(k)
        )
        return [(literal(label), y == label, palette(c)) for c, label in enumerate(svm.classes_)]

    def _plane(self, svm: BaseEstimator, points: Floats, y: Collection, support: Mask) -> None:
        ax = self.ax_
        groups = self._groups(svm, y, len(points))
        xx, yy = np.meshgrid(*(self._span(column) for column in points.T))
        grid = self._like_X(np.column_stack([xx.ravel(), yy.ravel()]))
        colours = [colour for _, _, colour in groups]
        if len(groups) > 2:
            regions = svm.classes_.searchsorted(self.estimator.predict(grid))
        else:
            values = self.estimator.decision_function(grid).reshape(xx.shape)
            regions = (values > 0).astype(int)
            colours = ["white", *colours][-2:]
            levels, styles = ([-1, 0, 1], ["--", "-", "--"]) if len(groups) == 2 else ([0], ["-"])
            ax.contour(xx, yy, values, levels, colors="black", linestyles=styles, linewidths=1)
        shading = {"cmap": ListedColormap(colours), "vmin": -0.5, "vmax": len(colours) - 0.5}
        ax.pcolormesh(xx, yy, regions.reshape(xx.shape), alpha=0.15, **shading)
        ax.set(xlabel=self._name(0), ylabel=self._name(1))
        for name, rows, colour in groups:
            self._legend.append((ax.scatter(*points[rows].T, s=14, color=colour), name))
        self._circle(points[support])

    def _tube(self, svm: BaseEstimator, points: Floats | None, y: Floats, support: Mask) -> None:
        ax = self.ax_
        fitted = self.estimator.predict(self.X)
        along_feature = points is not None and points.shape[1] == 1
        x = points[:, 0] if points is not None and along_feature else fitted
        line = curve = self._span(x)
        if along_feature:
            curve = self.estimator.predict(self._like_X(line[:, None]))
        epsilon = 0 if hasattr(svm, "quantile") else getattr(svm, "epsilon", None)
        if epsilon is None and support.any():  # NuSVR's tube reaches to its nearest support vector
            epsilon = np.abs(y - fitted)[support].min()
        self._legend.append((ax.scatter(x, y, s=14, color="C0"), "rows"))
        self._legend.append((ax.plot(line, curve, color="black", linewidth=1)[0], "prediction"))
        if epsilon:
            tube = ax.fill_between(line, curve - epsilon, curve + epsilon, color="C1", alpha=0.25)
            self._legend.append((tube, f"tube, epsilon = {epsilon:.3g}"))
        ax.set(xlabel=self._name(0) if along_feature else "prediction", ylabel="target")
        self._circle(np.column_stack([x, y])[support])

    def _histogram(self, svm: BaseEstimator, inner: Collection, y: Collection) -> None:
        ax = self.ax_
        values = self.estimator.decision_function(self.X)
        groups = self._groups(svm, y, len(values))
        label = "decision value"
        if values.ndim > 1:
            values = np.full(len(values), np.inf)
            label = "margin in the sample's worst binary model"
            for part in parts(svm, inner, y, np.ones(len(values)), with_coef=False):
                values[part.samples] = np.minimum(values[part.samples], part.y * part.fitted)
        bins = np.histogram_bin_edges(np.append(values, 0), 60)
        for name, rows, colour in groups:
            bars = ax.hist(values[rows], bins, histtype="stepfilled", color=colour, alpha=0.5)[2]
            self._legend.append((bars[0], name))
        ax.axvline(0, color="black", linewidth=1)
        for level in {1: (), 2: (-1, 1)}.get(len(groups), (1,)):
            ax.axvline(level, color="black", linewidth=1, linestyle="--")
        ax.set(xlabel=label, ylabel="rows")

    def _span(self, values: Floats) -> Floats:
        pad = 0.08 * np.ptp(values) or 1
        return np.linspace(values.min() - pad, values.max() + pad, self.grid_resolution)

    def _circle(self, points: Floats) -> None:
        if len(points):
            style = {"facecolors": "none", "edgecolors": "black", "linewidths": 0.7}
            self._legend.append((self.ax_.scatter(*points.T, s=60, **style), "support vector"))
