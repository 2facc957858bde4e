"""KernelDisplay."""

from typing import Self

import numpy as np
from matplotlib.axes import Axes
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_consistent_length

from svmkit._data.collection import count, dense
from svmkit._diagnosis.members import members
from svmkit._diagnosis.subject import kernel_block, spaced
from svmkit._public import public
from svmkit._typing import Collection, Floats, Vector
from svmkit.plot._axes import Display, literal

_MOST_LABELLED_CLASSES = 30


@public("svmkit.plot")
class KernelDisplay(Display):
    """The kernel matrix, ordered by class. A good kernel shows blocks on the diagonal.

    Parameters
    ----------
    matrix : ndarray of shape (n_samples, n_samples)
        The kernel values, already in order.
    labels : ndarray of shape (n_samples,), default=None
        Each sample's class, sorted.

    Attributes
    ----------
    ax_, figure_, image_ : matplotlib objects
        What was drawn, and where.
    """

    def __init__(self, matrix: Floats, labels: np.ndarray | None = None) -> None:
        self.matrix = matrix
        self.labels = labels

    @classmethod
    def from_estimator(
        cls,
        estimator: BaseEstimator,
        X: Collection,
        y: Vector | None = None,
        *,
        max_samples: int = 500,
        ax: Axes | None = None,
    ) -> Self:
        """Plot a fitted model's kernel on a sample of X.

        Parameters
        ----------
        estimator : estimator
            A fitted svmkit estimator, or a wrapper, of which the first is shown.
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples.
        y : array-like of shape (n_samples,), default=None
            Labels or targets to order them by; of several columns, the first.
        max_samples : int, default=500
            The most samples to show.
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        KernelDisplay
            The display.
        """
        svm, X, *_ = next(members(estimator, X, None))
        check_consistent_length(X, y)
        y = None if y is None else np.asarray(dense(y)).reshape(count(X), -1)[:, 0]
        rows = spaced(
            np.arange(count(X)) if y is None else np.argsort(y, kind="stable"), max_samples
        )
        labels = y[rows] if y is not None and is_classifier(svm) else None
        return cls(kernel_block(svm, X, rows), labels).plot(ax)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the matrix.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; None makes a figure.

        Returns
        -------
        KernelDisplay
            The display.
        """
        ax = self._begin(ax)
        self.image_ = ax.imshow(self.matrix, cmap="viridis")
        self.figure_.colorbar(self.image_, ax=ax, label="kernel value")
        if self.labels is not None:
            classes, starts, sizes = np.unique(self.labels, return_index=True, return_counts=True)
            if len(classes) <= _MOST_LABELLED_CLASSES:
                names = [literal(label) for label in classes]
                ax.set_xticks(starts + sizes / 2 - 0.5, names)
                ax.set_yticks(starts + sizes / 2 - 0.5, names)
                for edge in starts[1:] - 0.5:
                    ax.axhline(edge, color="white", linewidth=0.8)
                    ax.axvline(edge, color="white", linewidth=0.8)
        return self
