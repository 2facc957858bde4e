"""The models of one estimator or search on many folds of the same samples."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import StratifiedKFold, check_cv
from sklearn.utils import indexable

from svmkit._data.collection import take
from svmkit._estimators.learners import ON_FOLDS, EstimatorLearner
from svmkit._estimators.search import SVCCV, SVRCV, KernelSearch
from svmkit._fit.progress import Progress
from svmkit._plan.search import KEPT_SPLITS
from svmkit._search.evaluation import Evaluator
from svmkit._search.folds import Fold, checked_splits
from svmkit._search.grid import Cell
from svmkit._search.metadata import is_routed
from svmkit._search.refits import FoldFit
from svmkit._search.scoring import SINGLE, Scorers, Scoring
from svmkit._search.spread import is_on_cluster
from svmkit._threads import Workers
from svmkit._typing import Collection, Floats, Indices, Matrix, MatrixLike, Vector
from svmkit._validation import check_values


class Unsuited(Exception):
    """The call is left to scikit-learn, whose own rules then decide what it returns or raises."""


class Call(NamedTuple):
    """The arguments that the three functions have in common, by scikit-learn's names."""

    estimator: BaseEstimator
    X: Collection
    y: MatrixLike | None
    groups: Vector | None
    cv: Any
    n_jobs: int | None
    verbose: int
    params: dict[str, Any] | None

    @classmethod
    def of(cls, *arguments: Any) -> Call:
        call = cls(*arguments)
        # An iterator of splits can be read only once.
        return call._replace(cv=list(call.cv)) if isinstance(call.cv, Iterator) else call

    def pass_to[Answer](self, function: Callable[..., Answer], **options: Any) -> Answer:
        return function(**self._asdict(), **options)


@contextmanager
def resampling(call: Call, name: str) -> Iterator[Resampling]:
    """Yield the fits of the call's estimator. Bad input and failed fits raise `Unsuited`."""
    estimator = call.estimator
    params = call.params or {}
    is_one_svm = type(estimator) in ON_FOLDS and not getattr(estimator, "false_alarm_rate", None)
    is_plain = (is_one_svm and estimator.device == "cpu") or (
        type(estimator) in (SVCCV, SVRCV)
        and estimator.preprocessor is None
        and estimator.max_time is None
        and estimator.refit is not False
    )
    has_routes = is_routed() and (params or call.groups is not None)
    if not is_plain or params.keys() - {"sample_weight"} or has_routes or is_on_cluster():
        raise Unsuited
    try:
        check_values(type(estimator).__name__, vars(estimator), estimator._rules)
        with Workers(call.n_jobs or estimator.n_jobs) as workers:
            is_verbose = bool(call.verbose or estimator.verbose)
            progress = Progress(workers, name, None, is_verbose, lambda _: False)
            fits = Resampling(call, params.get("sample_weight"), progress)
            yield fits
    except (ValueError, TypeError, IndexError) as error:
        raise Unsuited from error
    if warned := fits.warnings:
        message = f"{len(warned)} fits warned. The first: {warned[0]}"
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


class Resampling:
    def __init__(self, call: Call, sample_weight: Vector | None, progress: Progress) -> None:
        self.estimator = estimator = call.estimator
        self.search = estimator if isinstance(estimator, KernelSearch) else None
        self.warnings: list[Warning] = []
        self._X, y, self._groups = indexable(call.X, call.y, call.groups)
        self._cv = check_cv(call.cv, y, classifier=is_classifier(estimator))
        self._stratified: dict[bytes, Indices] = {}
        self._is_weighted = sample_weight is not None
        if self.search is not None:
            self.search._check_combinations()
            self.learner = self.search._learner()
        else:
            self.learner = EstimatorLearner(type(estimator), estimator.get_params(deep=False))
        self.view = self.learner.view(call.X, y, sample_weight)
        scoring = None if self.search is None else self.search.scoring
        self._evaluator = Evaluator(
            self.learner, partial(Scorers, self.learner.kind(), scoring), progress
        )

    def folds(self, y: Matrix) -> list[Fold]:
        """Return the folds for the view's y, or for a permutation of it."""
        splits = self._splits(y)
        samples = np.arange(len(self.view))
        folds = []
        for train, test in checked_splits(splits, samples):
            fold = Fold.of(self.view, train, test)._replace(y=y)
            # A search's own folds depend on the order of its samples.
            is_ordered = self.search is not None
            folds.append(fold._replace(train=train) if is_ordered else fold)
        if not folds:
            raise Unsuited
        return folds

    def _splits(self, y: Matrix) -> Iterable[tuple[Indices, Indices]]:
        """A splitter's checks take longer than a small fit, so permutations share its answers.

        Unshuffled, `StratifiedKFold` numbers the classes as they first appear, and then goes by
        their sizes and by each sample's rank in its class.
        """
        cv = self._cv
        if type(cv) is not StratifiedKFold or cv.shuffle or y.ndim != 1:
            return cv.split(self._X, y, groups=self._groups)
        _, firsts, codes, sizes = np.unique(y, True, True, True)
        order = firsts[codes].argsort(kind="stable")
        key = sizes[firsts.argsort()].tobytes()
        fold_of = np.empty(len(y), np.intp)
        if key in self._stratified:
            fold_of[order] = self._stratified[key]
        else:
            for fold, (_, test) in enumerate(cv.split(self._X, y, groups=self._groups)):
                fold_of[test] = fold
            if len(self._stratified) < KEPT_SPLITS:
                self._stratified[key] = fold_of[order]
        masks = (fold_of == fold for fold in range(cv.n_splits))
        return [((~is_test).nonzero()[0], is_test.nonzero()[0]) for is_test in masks]

    def scores(self, folds: list[Fold], scoring: Scoring, share: float) -> Floats:
        """Return each fold's score. They are this `share` of all the work."""
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise Unsuited
        search = self.search
        inherits = search is not None and scoring is None
        scorers = self._evaluator.scorers if inherits else Scorers(self.learner.kind(), scoring)
        if search is not None and not (inherits or scorers.only_predict):
            raise Unsuited  # the scorer may ask for the search's own attributes

        def score(model: BaseEstimator, X: Collection, fold: Fold) -> float:
            try:
                scores = scorers.on_fold(model, X, fold.y[fold.test], {})
            except Exception as error:
                raise Unsuited from error
            return search._main_score(scores) if search and inherits else scores[SINGLE]

        return np.array(self.answers(folds, score, scorers.only_predict, share))

    def answers[Answer](
        self,
        folds: list[Fold],
        ask: Callable[[BaseEstimator, Collection, Fold], Answer],
        only_predicts: bool,
        share: float,
    ) -> list[Answer]:
        """Return what `ask` makes of each fold's model and held-out samples."""
        learner = self.learner
        answers: dict[int, Answer] = {}

        def use(first: int, index: int, cell: Cell, fit: FoldFit | ValueError, _: float) -> None:
            if isinstance(fit, ValueError):
                raise Unsuited from fit
            if fit.classes and not fit.classes.scheme.present.all():
                raise Unsuited  # scikit-learn's model of this fold would have fewer columns
            fold = folds[first + index]
            answers[first + index] = ask(*learner.estimator(cell, fit, fold, only_predicts), fold)
            if warning := learner.warning(fit.report):
                self.warnings.append(warning)

        def run(first: int, own: list[Fold], cell: Cell, share: float) -> None:
            calibrated = learner.calibrates
            if getattr(self.estimator, "probability", False) not in (False, "deprecated"):
                learner.start_calibrating()
            self._evaluator.refits.run(own, [cell], partial(use, first), share)
            learner.calibrates = calibrated

        if self.search is None:
            run(0, folds, Cell(), share)
        else:
            for index, fold in enumerate(folds):
                run(index, [fold], self._best_cell(fold, share / len(folds)), 0)
        return [answers[index] for index in range(len(folds))]

    def _best_cell(self, outer: Fold, share: float) -> Cell:
        """Search on the training samples of one fold."""
        search = self.search
        assert search is not None
        view = self.view
        train = outer.train
        assert train is not None
        # scikit-learn's own splitters read only the length of X, which may take long to copy.
        home = type(search.cv).__module__
        is_blind = isinstance(search.cv, Integral) or home.startswith("sklearn.")
        X = train if is_blind else take(self._X, train)
        folds = []
        for inner, test in checked_splits(search._splits(X, outer.y[train], {}), train):
            params = {"sample_weight": view.weights[test]} if self._is_weighted else {}
            folds.append(Fold.of(view, inner, test, params)._replace(y=outer.y))
        if not folds:
            raise Unsuited
        weights = outer.sample_weight
        axes = search._axes(self.learner, view, weights, outer.y, weights)
        results = search._explore(self._evaluator, folds, axes, share)
        for trouble in results.troubles:
            if isinstance(trouble, ValueError):
                raise Unsuited from trouble
            self.warnings.append(trouble)
        return search._chosen(results)
