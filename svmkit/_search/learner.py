"""What a search asks of the kind of model that it tunes."""

from __future__ import annotations

from typing import Protocol

import numpy as np
from sklearn.base import BaseEstimator

from svmkit._fit.driver import Fit
from svmkit._fit.formulations import Formulation
from svmkit._fit.problems import Problems
from svmkit._model.predictor import Predictor
from svmkit._plan.dual import Settings
from svmkit._search.grid import Cell
from svmkit._search.views import Fold, View
from svmkit._typing import Collection, Floats, Gamma
from svmkit.kernels import Kernel


class Learner(Protocol):
    @property
    def may_calibrate(self) -> bool:
        """Whether a scorer may ask for probabilities."""

    def view(self, X: Collection, y: np.ndarray, sample_weight: Floats | None) -> View:
        """Check training data."""

    def kernel(self, gamma: Gamma | None) -> Kernel:
        """Return the kernel, not yet resolved, with this gamma if it has one."""

    def settings(self) -> Settings: ...

    def formulation(self, cell: Cell) -> Formulation: ...

    def problems(self, fold: Fold, calibrates: bool) -> Problems: ...

    def warning(self, cell: Cell, fit: Fit) -> Warning | None: ...

    def estimator(
        self, cell: Cell, fit: Fit, held_out: Collection, known: Predictor | None
    ) -> BaseEstimator:
        """Return a fitted estimator for a scorer, which may know the margins of `held_out`."""
