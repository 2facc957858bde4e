"""What every estimator promises around a fit: all or nothing, stoppable, and storable."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from svmkit import _validation
from svmkit._monitor import Status
from svmkit._threads import Workers
from svmkit._training.linear import LinearMachines
from svmkit._training.progress import Progress
from svmkit._typing import Floats, Indices, Matrix

#: Of the fitted attributes in a pickle. Raise it with every change to them, and migrate the old.
FORMAT_VERSION = 1
_CALLBACK_TICKS, _SMALL_FRAME = 100, 100_000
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
}


class Labels(NamedTuple):
    codes: Indices  # each row's place in `classes_`
    weights: Floats  # sample weight times class weight
    totals: Floats  # of the weights, by class

    def members(self) -> list[Indices]:
        """Return each class's rows that have weight."""
        rows = np.flatnonzero(self.weights)
        rows = rows[np.argsort(self.codes[rows], kind="stable")]
        return np.split(rows, self.codes[rows].searchsorted(np.arange(1, len(self.totals))))


class Estimator(CallbackSupportMixin, BaseEstimator):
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
        root = self._init_callback_context(max_subtasks=_CALLBACK_TICKS)
        given = {"estimator": self, "X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        ticks = 0

        def tick_until(share: float) -> bool:
            nonlocal ticks
            stop = False
            while ticks < min(int(share * _CALLBACK_TICKS), _CALLBACK_TICKS):
                tick = root.subcontext(task_name="towards tol").call_on_fit_task_begin(**given)
                stop |= tick.call_on_fit_task_end(**given)
                ticks += 1
            return stop

        with self._all_or_nothing():
            root.call_on_fit_task_begin(**given)
            with Workers(self.n_jobs) as workers:
                name, verbose = type(self).__name__, bool(self.verbose)
                progress = Progress(workers, name, self.max_time, verbose, tick_until)
                warning = (work or self._fit)(X, y, sample_weight, progress)
            self._format_version = FORMAT_VERSION
        root.call_on_fit_task_end(**given, reconstruction_attributes={})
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

    def _validate(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        """Return X as a C-ordered or canonical CSR matrix of floats, with y if given."""
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], **options}
        X, alone = _validation.canonical(X), isinstance(y, str) and y == "no_validation"
        # Summing to look for NaN can overflow, after which scikit-learn looks properly.
        with np.errstate(over="ignore", invalid="ignore"):
            plain = self._plain(X, options)
            if plain is not None and (alone or _validation.is_plain_target(y, X.shape[0])):
                if options.get("reset", True):
                    self.n_features_in_ = X.shape[1]
                if X.shape[1] == getattr(self, "n_features_in_", None):
                    return plain if alone else (plain, y)
            return validate_data(self, X, y, **options)

    def _plain(self, X: Any, options: dict[str, Any]) -> Matrix:
        """Return X if it needs none of scikit-learn's checks, which outlast a small prediction."""
        if (names := getattr(self, "feature_names_in_", None)) is not None:
            is_small_frame = hasattr(X, "iloc") and X.ndim == 2 and X.size <= _SMALL_FRAME
            if options.get("reset", True) or options.get("skip_check_array") or not is_small_frame:
                return None
            X = X.values if X.columns.tolist() == names.tolist() else None
        return X if _validation.is_plain(X, options) else None

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)

    def _encode_labels(self, y: np.ndarray, class_weight: Any, weights: Floats) -> Labels:
        """Set `classes_` and `class_weight_`."""
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.class_weight_ = _validation.class_factors(class_weight, self.classes_, codes, weights)
        weights = weights * self.class_weight_[codes]
        totals = np.bincount(codes, weights, len(self.classes_)).astype(float)
        if (found := np.count_nonzero(totals)) < 2:
            cause = "y has" if len(totals) < 2 else "the rows with a weight above zero have"
            raise ValueError(f"A classifier needs at least two classes, but {cause} {found} class.")
        return Labels(codes, weights, totals)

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
        self.dual_gap_, self.n_iter_ = machines.gap, int(machines.iterations.max())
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


def users_sparse(matrix: Matrix) -> Matrix:
    """Return CSR in the interface that scikit-learn is configured for."""
    wants_arrays = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_arrays else sparse.csr_matrix)(matrix)
