"""What every estimator promises around a fit: all or nothing, stoppable, and storable."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.callback import with_callbacks
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from svmkit import _validation
from svmkit._compat import ESTIMATOR_MIXINS, FitHooks
from svmkit._data.collection import as_collection
from svmkit._estimators.inputs import on_host, validated
from svmkit._fit.driver import Report
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._migration import FORMAT_VERSION, migrated
from svmkit._model.expansion import KernelExpansion
from svmkit._model.model import Classes, LinearWeights, Model
from svmkit._model.predictor import Predictor
from svmkit._monitor import Status
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Matrix, MatrixLike, Vector
from svmkit.kernels._supplied import Precomputed

_CALLBACK_TICKS = 100  # in a fit, one for each per cent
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


class Estimator(*ESTIMATOR_MIXINS, BaseEstimator):  # type: ignore[misc]
    """A subclass's `_fit` gets a `Model` from a function of `svmkit._fit`, and publishes it.

    The fitted attributes are the whole state. Users may assign them, so each prediction reads the
    model back from them, in `_function` and `_classes`.
    """

    # A notebook shows help for each parameter only if it has a link. This one stays on the page.
    _doc_link_module = "svmkit"
    _doc_link_template = "#{estimator_module}.{estimator_name}"
    _rules: ClassVar[Mapping[str, _validation.Rule]]
    #: Whether y may be an indicator matrix or, for a regressor, have several targets.
    _takes_several_outputs: ClassVar[bool] = False
    max_time: float | None = None
    n_jobs: int | None
    verbose: bool | int = False
    n_iter_: Any
    _kernel: dict[str, Any]  # of an estimator with a kernel, once it is fitted

    def fit(self, X: Collection, y: MatrixLike, sample_weight: Vector | None = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. With ``kernel="precomputed"``, their kernel matrix; with a string
            or callable kernel, any sequence that it accepts.
        y : {array-like, sparse matrix} of shape (n_samples,) or (n_samples, n_outputs)
            Class labels or regression targets. The exact, linear and approximate SVMs also take
            several columns: an indicator matrix of 0 and 1, or several targets.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k equals k copies of the sample, and a weight of zero leaves it out.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails or is interrupted, it stays as it was.
        """
        self._run_fit(X, y, sample_weight)
        return self

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        """Fit, and return the warning that the user should see, if any."""
        raise NotImplementedError

    def _problems(self, y: Matrix, sample_weight: Floats) -> Problems:
        raise NotImplementedError

    def _publish(self, model: Model, report: Report) -> None:
        """Set the fitted attributes."""
        self._publish_function(model.function, report)

    def _publish_function(self, function: Any, report: Report) -> None:
        raise NotImplementedError

    def _function(self) -> KernelExpansion | LinearWeights:
        raise NotImplementedError

    def _quickest_function(self) -> KernelExpansion | LinearWeights:
        """Return as much of `_function` as a prediction needs."""
        return self._function()

    def _classes(self) -> Classes | None:
        return None

    @with_callbacks
    def _run_fit(
        self,
        X: Collection,
        y: Vector | None,
        sample_weight: Vector | None,
        work: Callable[..., Warning | None] | None = None,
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
            self.__dict__.pop("compression_", None)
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

    def _require_agreement(self, agrees: bool | np.bool_) -> None:
        """The compiled loops trust a model's sizes, and a loaded or edited one may break them."""
        if not agrees:
            raise ValueError(f"The fitted attributes of this {type(self).__name__} do not agree.")

    def _model(self) -> Model:
        """Return the model to predict with."""
        self._check_fitted()
        model = Model(self._quickest_function(), self._classes())
        n_models = len(model.function.intercept)
        self._require_agreement(not model.classes or model.classes.scheme.n_models == n_models)
        return model

    def _new_samples(self, X: Collection, model: Model) -> Collection:
        """Return X, checked for a prediction."""
        X = on_host(X)
        function = model.function
        if isinstance(function, LinearWeights):
            X = validated(self, X, reset=False, ensure_all_finite=False)  # NaN shows in the margins
            if X.shape[1] != (n_features := function.coef.shape[1]):
                raise ValueError(f"X has {X.shape[1]} features, but coef_ has {n_features}.")
            return X
        if function.kernel._reads_objects:
            return validated(self, as_collection(X), skip_check_array=True, reset=False)
        takes_sparse = not isinstance(function.kernel, Precomputed)
        return validated(self, X, reset=False, accept_sparse=takes_sparse and "csr")

    def _predictor(self, X: Collection, model: Model) -> AbstractContextManager[Predictor]:
        return model.predicting(self._new_samples(X, model), self.n_jobs)

    def _margins(self, X: Collection, model: Model) -> Floats:
        """Return a column for each binary model, or a vector if there is only one."""
        with self._predictor(X, model) as predictor:
            return predictor.evaluate(lambda margins: margins[0] if len(margins) == 1 else margins)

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

    def _duality_warning(self, report: Report, progress: Progress) -> Warning | None:
        """Return the warning of a linear solver, if any."""
        gap = f"largest duality gap {report.gap.max():.1e}"
        progress.say(f"done: {gap}, {report.steps.max()} iterations")
        return self._convergence_warning(report.status, gap)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_format_version")

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrated(state, type(self).__name__))
