"""SVCCV and SVRCV."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import BaseCrossValidator, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_consistent_length, check_random_state, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from svmkit import _validation as rules
from svmkit._data.collection import as_collection
from svmkit._estimators.base import Estimator
from svmkit._estimators.folds import FoldLearner, FoldSVC, FoldSVR, with_params
from svmkit._estimators.inputs import validated
from svmkit._estimators.svc import SVC
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._estimators.svr import SVR
from svmkit._fit.progress import Progress
from svmkit._public import public
from svmkit._search import grid, metadata
from svmkit._search.evaluation import Evaluator
from svmkit._search.grid import Axis
from svmkit._search.metadata import Metadata
from svmkit._search.scoring import make_score
from svmkit._search.spread import SpreadEvaluator, is_on_cluster
from svmkit._search.views import Fold, make_folds, preprocessed
from svmkit._typing import ClassWeight, Collection, Floats, Indices, SchemeName, Seed, Vector
from svmkit.kernels import Kernel, Product, Scaled, Sum
from svmkit.kernels._naming import KernelLike

_REFIT_SHARE = 0.2  # of `max_time`
Grid: TypeAlias = int | Sequence[Any] | np.ndarray | None
Splits: TypeAlias = int | BaseCrossValidator | Iterable[tuple[np.ndarray, np.ndarray]]


def _grid_rule(rule: rules.Rule) -> rules.Rule:
    def accepts(values: Any) -> bool:
        is_list = isinstance(values, list | tuple | range) or np.ndim(values) == 1
        return is_list and len(values) > 0 and all(map(rule.accepts, values))

    return rules.NONE | rules.integer(1) | rules.Rule(accepts, f"a list, each entry {rule.wording}")


def _axis(given: Grid, unit: float, ratio: float, low: int, high: int) -> Axis:
    """The user's values; or unit * ratio**power for powers from low to high, and then more."""
    if given is None:
        return Axis([unit * ratio**power for power in range(low, high + 1)], ratio)
    if isinstance(given, Integral):
        powers = np.linspace(low, high, int(given)) if int(given) > 1 else np.zeros(1)
        return Axis((unit * ratio**powers).tolist())
    values = np.array(given, object)
    return Axis([value.item() if isinstance(value, np.generic) else value for value in values])


class Search(Estimator):
    _rules: ClassVar = {
        **SVC._rules,
        "Cs": _grid_rule(rules.POSITIVE_OR_INFINITE),
        "gammas": _grid_rule(SupportVectorEstimator._rules["gamma"]),
        "epsilons": _grid_rule(rules.NON_NEGATIVE),
        "scoring": rules.NONE
        | rules.Rule(lambda value: isinstance(value, str) or callable(value), "one name or scorer"),
        "preprocessor": rules.NONE
        | rules.Rule(lambda value: hasattr(value, "fit_transform"), "a transformer"),
    }
    _final: ClassVar[type[SupportVectorEstimator]]
    _on_folds: ClassVar[type[SupportVectorEstimator]]

    __metadata_request__fit: ClassVar = {"groups": False}  # the splitter asks for them

    def fit(
        self,
        X: Collection,
        y: Vector,
        sample_weight: Vector | None = None,
        *,
        groups: Vector | None = None,
        **params: Any,
    ) -> Self:
        """Search the grid, and refit the best cell on all samples.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples, or whatever the preprocessor or a callable kernel accepts.
        y : array-like of shape (n_samples,)
            Class labels or regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the fits, the scores, and the preprocessor if it takes them.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that keeps groups together.
        **params : dict
            Further metadata. With scikit-learn's metadata routing, each argument goes to those who
            request it: the fits (``set_fit_request``), the scorer, the splitter, the preprocessor.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._run_fit(X, y, sample_weight, partial(self._fit, params=params | {"groups": groups}))
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where metadata goes, for scikit-learn's routing.

        Returns
        -------
        MetadataRouter
            The routes to the fits, the scorer, the splitter and the preprocessor.
        """
        return metadata.router(self, super().get_metadata_routing())

    def _fit(
        self,
        X: Collection,
        target: Vector | None,
        sample_weight: Vector | None,
        progress: Progress,
        params: dict[str, Any] | None = None,
    ) -> Warning | None:
        if self.kernel == "precomputed" and self.preprocessor is not None:
            raise ValueError("A precomputed kernel cannot have a preprocessor.")
        y = validate_data(self, y=target)
        self.__dict__.pop("n_features_in_", None)
        X = validated(self, as_collection(X), skip_check_array=True)
        check_consistent_length(X, y)
        given = metadata.for_fit(self, (params or {}) | {"sample_weight": sample_weight}, len(y))
        weights = given.sample_weight
        spare = 0 if self.max_time in (None, math.inf) else _REFIT_SHARE * (self.max_time or 0)
        options = self._model_options()
        may_calibrate = options.get("probability") is True
        on_folds = options | {"verbose": False, "n_jobs": 1}
        learner = FoldLearner(self._on_folds, on_folds, may_calibrate)
        if self.preprocessor is None:
            learner.view(X, y, weights)  # so that bad data is named before bad folds
        folds = []
        splits = self._splits(X, y, given.splitter)
        for fold in make_folds(learner.view, self.preprocessor, X, y, given, splits):
            folds.append(fold)
            if is_late := progress.quiet(spare).is_overdue():
                break
        if not folds:
            raise ValueError("cv must give at least one split.")
        new_score = partial(make_score, self._final(), self.scoring)
        kind = SpreadEvaluator if is_on_cluster() else Evaluator
        evaluator = kind(learner, folds, new_score, progress, spare)
        evaluator.ran_out_of_time = is_late
        axes = self._axes(learner, folds[0], y, weights)
        results = grid.search(axes, partial(evaluator, is_last=not any(a.ratio for a in axes)))
        if not results.cells:  # there was no time for any, so the middle one is the best guess
            middle = grid.Cell(*(axis.values[(len(axis.values) - 1) // 2] for axis in axes))
            results.cells[middle] = np.full((3, len(folds)), np.nan)
        elif results.mean(results.best()) == -math.inf:
            raise evaluator.errors[0] if evaluator.errors else _nothing_scored(folds)
        best = results.best()
        self.cv_results_ = results.table()
        self.n_splits_ = len(folds)
        self.best_index_ = list(results.cells).index(best)
        self.best_params_ = best.params
        self.best_score_ = float(self.cv_results_["mean_test_score"][self.best_index_])
        self.C_ = best.C
        self.gamma_ = best.gamma
        progress.say(f"best of {len(results.cells)} cells: {best.params}, {self.best_score_:.4g}")
        trouble = _trouble(evaluator)
        del folds, evaluator  # and with them the kernel matrices
        if not math.isinf(progress.seconds_left):
            options["max_time"] = max(progress.seconds_left, 1e-3)
        self._refit(with_params(self._final(**options), best.params), X, y, given)
        return trouble

    def _model_options(self) -> dict[str, Any]:
        """Return the parameters that are simply those of the model."""
        options = {name: vars(self)[name] for name in vars(self._final()) if name in vars(self)}
        seed = options.get("random_state")
        if options.get("probability") is True and not isinstance(seed, Integral):
            # The fits run in any order, so they cannot share a generator.
            options["random_state"] = check_random_state(seed).randint(2**31)
        return options

    def _splits(
        self, X: Collection, y: np.ndarray, params: dict[str, Any]
    ) -> Iterator[tuple[Indices, Indices]]:
        cv = self.cv
        most = len(y)
        if is_classifier(self):
            check_classification_targets(y)
            most = np.unique(y, return_counts=True)[1].max()
        if isinstance(cv, Integral) and 2 <= most < int(cv):
            warnings.warn(
                f"There are too few samples for {cv} folds, so {most} are used.", stacklevel=7
            )
            cv = int(most)
        splitter = check_cv(cv, y, classifier=is_classifier(self))
        rows = np.arange(len(y))
        for train, test in splitter.split(*indexable(X, y), **params):
            if not (len(rows[train]) and len(rows[test])):
                raise ValueError("cv must give splits that have both training and test samples.")
            yield rows[train], rows[test]

    def _axes(
        self, learner: FoldLearner, fold: Fold, y: np.ndarray, weights: Floats | None
    ) -> list[Axis]:
        """Return the axes of C, epsilon and gamma."""
        gammas = Axis([None])
        if self.kernel in ("rbf", "poly", "sigmoid") or (
            isinstance(self.kernel, Kernel) and hasattr(self.kernel, "gamma")
        ):
            kernel = fold.view.resolved(learner.kernel("scale"), fold.view.weights)
            gammas = _axis(self.gammas, kernel.gamma, 4, -3, 2)
        elif isinstance(self.kernel, Sum | Product | Scaled) and self.gammas is not None:
            raise ValueError(
                f"gammas cannot be searched for {self.kernel!r}. Use GridSearchCV with the part's "
                "own parameter, such as kernel__k1__gamma."
            )
        return [*self._cost_axes(y, weights), gammas]

    def _cost_axes(self, y: np.ndarray, weights: Floats | None) -> tuple[Axis, Axis]:
        return _axis(self.Cs, 1, 10, -1, 2), Axis([None])

    def _refit(
        self, model: SupportVectorEstimator, X: Collection, y: np.ndarray, given: Metadata
    ) -> None:
        self.best_estimator_: BaseEstimator = model
        if self.preprocessor is not None:
            fitted, X = preprocessed(self.preprocessor, X, y, given.preprocessor)
            name = type(model).__name__.lower()
            self.best_estimator_ = Pipeline([("preprocessor", fitted), (name, model)])
        self.n_iter_ = model.fit(X, y, given.sample_weight).n_iter_

    def _best(self) -> BaseEstimator:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Collection) -> np.ndarray:
        """Return the final model's predictions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, in the form that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels or targets.
        """
        return self._best().predict(X)

    def score(
        self, X: Collection, y: Vector, sample_weight: Vector | None = None, **params: Any
    ) -> float:
        """Return the final model's score, by ``scoring``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, in the form that ``fit`` was given.
        y : array-like of shape (n_samples,)
            Their labels or targets.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights.
        **params : dict
            With scikit-learn's metadata routing, further metadata for the scorer.

        Returns
        -------
        float
            The score.
        """
        params = metadata.for_score(self, params | {"sample_weight": sample_weight})
        return make_score(self._final(), self.scoring)(self._best(), X, y, params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.preprocessor is not None:
            first = get_tags(self.preprocessor).input_tags
            tags.input_tags.sparse = first.sparse
            tags.input_tags.allow_nan = first.allow_nan
        return tags


def _nothing_scored(folds: list[Fold]) -> ValueError:
    fewest = min(len(fold.test) for fold in folds)
    return ValueError(
        "No cell can be chosen, because the scorer returned NaN or -inf for each of them on at "
        f"least one fold. The smallest fold holds out {fewest} of the samples. R^2 needs two, and "
        "ROC AUC needs both classes. Use fewer folds, or another scoring."
    )


def _trouble(evaluator: Evaluator) -> Warning | None:
    """Warn of failed fits at once, and return the warning about those that did not finish."""
    if errors := evaluator.errors:
        message = f"{len(errors)} fits failed, and their cells score NaN. The first: {errors[0]}"
        warnings.warn(message, FitFailedWarning, stacklevel=6)
    if evaluator.ran_out_of_time:
        return ConvergenceWarning(
            "The search ran out of time (max_time), or a callback stopped it. cv_results_ has the "
            "cells that it finished. If there were none, it has the middle one, unscored."
        )
    if unfinished := evaluator.warnings:
        return ConvergenceWarning(f"{len(unfinished)} fits warned. The first: {unfinished[0]}")
    return None


def _offers_probabilities(search: SVCCV) -> bool:
    if search.__sklearn_is_fitted__():
        return hasattr(search.best_estimator_, "predict_proba")
    return search.probability is True


@public()
class SVCCV(ClassifierMixin, Search):
    """``SVC`` with ``C`` and ``gamma`` chosen by cross-validation.

    The scores are those of ``GridSearchCV`` around ``SVC``, up to ``tol``, but the fits share their
    kernel values and start from each other's solutions. With ``probability=True`` only the final
    model is calibrated, unless the scorer needs probabilities.

    Parameters
    ----------
    Cs : int or array-like, default=None
        The values of ``C`` to try. An integer asks for that many from 0.1 to 100. None starts from
        that range, extends it while the best cell is on its edge, and then refines it.
    gammas : int or array-like, default=None
        The values of ``gamma`` to try. An integer asks for that many from 1/64 to 16 times
        ``gamma="scale"``. None starts from a coarse grid around "scale", extends it while the best
        cell is on its edge, and then refines it. Unused if the kernel has no ``gamma``.
    cv : int, splitter or iterable of (train, test), default=5
        As in ``GridSearchCV``. An integer is lowered, with a warning, if the samples are too few.
    scoring : str or callable, default=None
        As in ``GridSearchCV``, with one metric. None is the estimator's ``score``.
    preprocessor : transformer, default=None
        Fitted on each fold's training samples, and then on all samples as part of the final model.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        The kernel. If an object from ``svmkit.kernels`` has a ``gamma``, that is searched.
    degree : int, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation of each fit.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        Megabytes for the kernel matrices that the fits share. One takes 4 * n_samples^2 bytes; if
        none fits, kernel values are computed as they are needed.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class. "balanced" gives every class the same
        total weight.
    probability : bool, default=False
        Calibrate probabilities by Platt scaling on five stratified folds. ``predict`` then returns
        the class with the largest probability times class weight.
    multi_class : {"ovo", "ovr", "dag", "ovo_margin"}, default="ovo"
        "ovo" trains a binary model for each pair of classes and counts votes. "ovo_margin" sums
        their margins instead, and "dag" eliminates one class per binary model. "ovr" trains each
        class against the rest.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether ``decision_function`` has a column per class or per pair of classes.
    break_ties : bool, default=False
        Break ties in the "ovo" votes by the summed margins, not in favour of the first class.
    random_state : int or RandomState, default=None
        Assigns samples to folds when ``probability=True``. Nothing else is random.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    C_ : float
        The best ``C``.
    gamma_ : float or str
        The best ``gamma``; None if the kernel has none.
    best_params_ : dict
        The best cell. Of equally good cells, it is the first in ``cv_results_``.
    best_score_ : float
        Its mean score on the held-out samples.
    best_index_ : int
        Its index in ``cv_results_``.
    best_estimator_ : estimator
        The model refitted on all samples: a ``Pipeline`` if there is a preprocessor.
    cv_results_ : dict of arrays
        Every cell's parameters, times and scores, laid out as in ``GridSearchCV``.
    n_splits_ : int
        The number of folds.
    n_iter_ : int or ndarray
        The final model's solver steps.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.preprocessing import StandardScaler
    >>> from svmkit import SVCCV
    >>> SVCCV(preprocessor=StandardScaler()).fit(*load_wine(return_X_y=True)).best_score_ > 0.98
    True
    """

    _final = SVC
    _on_folds = FoldSVC

    def __init__(
        self,
        *,
        Cs: Grid = None,
        gammas: Grid = None,
        cv: Splits = 5,
        scoring: str | Callable[..., float] | None = None,
        preprocessor: BaseEstimator | None = None,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        class_weight: ClassWeight = None,
        probability: bool | Literal["deprecated"] = False,
        multi_class: SchemeName = "ovo",
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.Cs = Cs
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.preprocessor = preprocessor
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.class_weight = class_weight
        self.probability = probability
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def classes_(self) -> np.ndarray:
        return self.best_estimator_.classes_

    def decision_function(self, X: Collection) -> Floats:
        """Return the final model's margins.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, in the form that ``fit`` was given.

        Returns
        -------
        ndarray
            As from ``SVC.decision_function``.
        """
        return self._best().decision_function(X)

    @available_if(_offers_probabilities)
    def predict_proba(self, X: Collection) -> Floats:
        """Return each class's probability. Needs ``probability=True``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, in the form that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._best().predict_proba(X)

    @available_if(_offers_probabilities)
    def predict_log_proba(self, X: Collection) -> Floats:
        """Return the logarithm of ``predict_proba``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Samples, in the form that ``fit`` was given.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        return self._best().predict_log_proba(X)

    score = Search.score  # the mixin's would ignore `scoring`


@public()
class SVRCV(RegressorMixin, Search):
    """``SVR`` with ``C``, ``epsilon`` and ``gamma`` chosen by cross-validation.

    The scores are those of ``GridSearchCV`` around ``SVR``, up to ``tol``, but the fits share their
    kernel values and start from each other's solutions.

    Parameters
    ----------
    Cs : int or array-like, default=None
        The values of ``C`` to try. An integer asks for that many from 0.1 to 100 standard
        deviations of y. None starts from 0.1 to 10, extends that while the best cell is on its
        edge, and then refines it.
    epsilons : int or array-like, default=None
        The values of ``epsilon`` to try. An integer asks for that many from 1/30 to 3/10 of a
        standard deviation of y, and None for three.
    gammas : int or array-like, default=None
        The values of ``gamma`` to try. An integer asks for that many from 1/64 to 16 times
        ``gamma="scale"``. None starts from a coarse grid around "scale", extends it while the best
        cell is on its edge, and then refines it. Unused if the kernel has no ``gamma``.
    cv : int, splitter or iterable of (train, test), default=5
        As in ``GridSearchCV``. An integer is lowered, with a warning, if the samples are too few.
    scoring : str or callable, default=None
        As in ``GridSearchCV``, with one metric. None is the estimator's ``score``.
    preprocessor : transformer, default=None
        Fitted on each fold's training samples, and then on all samples as part of the final model.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        The kernel. If an object from ``svmkit.kernels`` has a ``gamma``, that is searched.
    degree : int, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation of each fit.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        Megabytes for the kernel matrices that the fits share. One takes 4 * n_samples^2 bytes; if
        none fits, kernel values are computed as they are needed.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.

    Attributes
    ----------
    epsilon_ : float
        The best ``epsilon``.
    C_ : float
        The best ``C``.
    gamma_ : float or str
        The best ``gamma``; None if the kernel has none.
    best_params_ : dict
        The best cell. Of equally good cells, it is the first in ``cv_results_``.
    best_score_ : float
        Its mean score on the held-out samples.
    best_index_ : int
        Its index in ``cv_results_``.
    best_estimator_ : estimator
        The model refitted on all samples: a ``Pipeline`` if there is a preprocessor.
    cv_results_ : dict of arrays
        Every cell's parameters, times and scores, laid out as in ``GridSearchCV``.
    n_splits_ : int
        The number of folds.
    n_iter_ : int or ndarray
        The final model's solver steps.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from svmkit import SVRCV
    >>> SVRCV().fit(*make_friedman1(200, 5, random_state=0)).best_score_ > 0.95
    True
    """

    _final = SVR
    _on_folds = FoldSVR

    def __init__(
        self,
        *,
        Cs: Grid = None,
        epsilons: Grid = None,
        gammas: Grid = None,
        cv: Splits = 5,
        scoring: str | Callable[..., float] | None = None,
        preprocessor: BaseEstimator | None = None,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.Cs = Cs
        self.epsilons = epsilons
        self.gammas = gammas
        self.cv = cv
        self.scoring = scoring
        self.preprocessor = preprocessor
        self.kernel = kernel
        self.degree = degree
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def epsilon_(self) -> float:
        return self.best_params_["epsilon"]

    def _cost_axes(self, y: np.ndarray, weights: Floats | None) -> tuple[Axis, Axis]:
        y = rules.checked_targets(y)
        unit = (
            math.sqrt(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)) or 1
        )
        epsilons = _axis(3 if self.epsilons is None else self.epsilons, unit / 10, 3, -1, 1)
        return _axis(self.Cs, unit, 10, -1, 1 if self.Cs is None else 2), epsilons

    score = Search.score  # the mixin's would ignore `scoring`
