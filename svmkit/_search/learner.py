"""What many fits ask of the kind of model that they fit."""

from typing import Protocol

from sklearn.base import BaseEstimator

from svmkit._fit.driver import Report
from svmkit._fit.formulations import Formulation
from svmkit._fit.linear import Hinge, Joint, LinearSettings, Tube
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._plan.dual import Settings
from svmkit._search.folds import Fold, View
from svmkit._search.grid import Cell
from svmkit._search.refits import FoldFit, Refits
from svmkit._typing import Collection, Floats, Gamma, Matrix
from svmkit.kernels import Kernel


class Learner(Protocol):
    calibrates: bool

    def view(self, X: Collection, y: Matrix, sample_weight: Floats | None) -> View:
        """Check training data."""

    def refits(self, progress: Progress, spare_seconds: float) -> Refits: ...

    def problems(self, fold: Fold, cell: Cell) -> Problems: ...

    def start_calibrating(self) -> bool:
        """Give the models probabilities from now on. Return whether that is possible, and new."""

    def warning(self, report: Report) -> Warning | None: ...

    def estimator(
        self, cell: Cell, fit: FoldFit, fold: Fold, only_predicts: bool
    ) -> tuple[BaseEstimator, Collection]:
        """Return a fitted estimator, and the held-out samples to give it.

        If the caller `only_predicts` those, they may be a token, and the model just their margins.
        """


class KernelLearner(Learner, Protocol):
    @property
    def sums_to_zero(self) -> bool: ...

    @property
    def max_time(self) -> float | None:
        """Seconds for each fit."""

    def kernel(self, gamma: Gamma | None) -> Kernel:
        """Return the kernel, not yet resolved, with this gamma if it has one."""

    def settings(self) -> Settings: ...

    def formulation(self, cell: Cell) -> Formulation: ...


class LinearLearner(Learner, Protocol):
    def settings(self) -> LinearSettings: ...

    def formulation(self, cell: Cell) -> Hinge | Tube | Joint: ...
