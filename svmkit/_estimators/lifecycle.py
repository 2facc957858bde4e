"""What every estimator promises around a fit: all or nothing, stoppable, and storable."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation
from svmkit._compat import AutoRequests, CallbackSupport, FitHooks, with_callbacks
from svmkit._estimators.inputs import TakesData
from svmkit._fit.linear import LinearMachines
from svmkit._fit.progress import Progress
from svmkit._monitor import Status
from svmkit._threads import Workers

#: Of the fitted attributes in a pickle. Raise it with every change to them, and migrate the old.
FORMAT_VERSION = 1
_CALLBACK_TICKS = 100
_WHY_UNFINISHED = {
    Status.STEP_LIMIT: "reached max_iter={max_iter}. Raise it, or scale the features",
    Status.TIME_LIMIT: "ran out of time (max_time={max_time}), or a callback stopped it",
    Status.STALLED: "could not get closer in float64. Scale the features, lower C or raise tol",
    Status.BOX_REDUCED: (
        "was fitted with a smaller C, because float64 cannot hold the solution for the given one; "
        "kkt_gap_ is that of the smaller C. Scale the features, or lower C"
    ),
    Status.NU_RAISED: (
        "was fitted with a larger nu, because the classes overlap too much for nu={nu} to leave "
        "any margin. Raise nu, or use a more flexible kernel"
    ),
    Status.NO_DIRECTION: (
        "found no boundary (w = 0), because the samples surround the origin of this kernel's "
        "feature space, so it flags nothing. Use kernel='rbf'"
    ),
}


class Estimator(TakesData, CallbackSupport, AutoRequests, BaseEstimator):
    """Subclasses implement `_fit`, which sets the fitted attributes."""

    _rules: ClassVar[Mapping[str, _validation.Rule]]
    max_time: float | None = None
    n_jobs: int | None
    verbose: bool | int = False
    n_iter_: Any

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows. With ``kernel="precomputed"``, their kernel matrix; with a string
            or callable kernel, any sequence that it accepts.
        y : array-like of shape (n_samples,)
            Class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k equals k copies of the row, and a weight of zero leaves it out.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails or is interrupted, it stays as it was.
        """
        self._run_fit(X, y, sample_weight)
        return self

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """Keep the arguments of `__init__`, given as its `locals()`, as attributes."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        """Fit, and return the warning that the user should see, if any."""
        raise NotImplementedError

    @with_callbacks
    def _run_fit(
        self, X: Any, y: Any, sample_weight: Any, work: Callable[..., Warning | None] | None = None
    ) -> None:
        """Run `_fit`, or `work` in its place."""
        _validation.check_values(type(self).__name__, vars(self), self._rules)
        hooks = FitHooks(self, X, y, sample_weight, _CALLBACK_TICKS)
        ticks = 0

        def tick_until(share: float) -> bool:
            nonlocal ticks
            stop = False
            while ticks < min(int(share * _CALLBACK_TICKS), _CALLBACK_TICKS):
                stop |= hooks.step("towards tol")
                ticks += 1
            return stop

        with self._all_or_nothing():
            hooks.begin()
            with Workers(self.n_jobs) as workers:
                name = type(self).__name__
                verbose = bool(self.verbose)
                progress = Progress(workers, name, self.max_time, verbose, tick_until)
                warning = (work or self._fit)(X, y, sample_weight, progress)
            self._format_version = FORMAT_VERSION
        hooks.end()
        if warning:
            warnings.warn(warning, stacklevel=4)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _convergence_warning(self, status: np.ndarray, state: str) -> Warning | None:
        """Return the warning for binary problems that ended in these ways, if they need one."""
        unfinished = status[status > 0]
        if not len(unfinished):
            return None
        reasons = ". It also ".join(_WHY_UNFINISHED[Status(code)] for code in np.unique(unfinished))
        return ConvergenceWarning(
            f"{type(self).__name__} did not converge in {len(unfinished)} of {len(status)} "
            f"problems ({state}). It {reasons.format_map(vars(self))}."
        )

    def _publish_linear_account(
        self, machines: LinearMachines, progress: Progress
    ) -> Warning | None:
        """Set `dual_gap_` and `n_iter_`, and return the warning, if any."""
        self.dual_gap_ = machines.gap
        self.n_iter_ = int(machines.iterations.max())
        gap = f"largest duality gap {machines.gap.max():.1e}"
        progress.say(f"done: {gap}, {self.n_iter_} iterations")
        return self._convergence_warning(machines.status, gap)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_format_version")

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (version := state.get("_format_version", FORMAT_VERSION)) > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, and this svmkit reads "
                f"formats up to {FORMAT_VERSION}. Upgrade svmkit to load it."
            )
        super().__setstate__(state)
