"""OnlineSVC."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from svmkit import _validation as rules
from svmkit._data.design import Design
from svmkit._docs import with_shared_docs
from svmkit._estimators.linear_base import LinearClassifier
from svmkit._fit.limits import check_weights_fit
from svmkit._fit.linear import checked_design
from svmkit._fit.progress import Progress
from svmkit._fit.stream import Batch, Stream, shuffled
from svmkit._monitor import Status
from svmkit._typing import Floats, Indices

_HISTORY_BYTES = 64 << 20


@with_shared_docs
class OnlineSVC(LinearClassifier):
    """A linear SVM trained by averaged stochastic subgradient steps, with no rate to tune.

    It approaches the optimum of ``LinearSVC(loss="hinge", intercept_scaling=np.inf)`` for all the
    rows that it has been given, in a fixed number of passes. Like any stochastic method, it needs
    features of similar scale. Use it where the data does not fit in memory.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    max_iter : int, default=10
        The passes (epochs) that ``fit`` makes. ``partial_fit`` makes one.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    shuffle : bool, default=True
        Whether each pass takes the rows in a new random order.
    random_state : int or RandomState, default=None
        Decides that order.
    {class_weight}
    {running}

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The feature weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms.
    history_ : dict of lists
        After each pass: "objective", estimated from that pass's rows; "errors", the share of their
        weight that is misclassified; "coef" and "intercept"; and, if validation rows were given,
        their mean hinge loss as "validation_loss" (NaN for a pass without). Past 64 MB, the oldest
        "coef" entries become None.
    n_iter_ : int
        The passes made.
    {classes}
    {features}

    Examples
    --------
    >>> from svmkit import OnlineSVC
    >>> model = OnlineSVC(random_state=0)
    >>> for _ in range(3):
    ...     model = model.partial_fit([[-1], [1]], ["no", "yes"], classes=["no", "yes"])
    >>> model.predict([[2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = {
        **rules.COMMON_RULES,
        "C": rules.POSITIVE,
        "max_iter": rules.integer(1),
        "fit_intercept": rules.BOOLEAN,
        "shuffle": rules.BOOLEAN,
    }
    C: float
    max_iter: int
    fit_intercept: bool
    shuffle: bool
    random_state: Any
    class_weight: Any
    _stream: dict[str, Any]

    def __init__(
        self,
        *,
        C: float = 1.0,
        max_iter: int = 10,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Any = None,
        class_weight: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store_parameters(locals())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Start afresh, and make ``max_iter`` passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the objective.
        X_val, y_val : array-like, default=None
            Validation rows and their classes. They only add to ``history_``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._run_fit(X, y, sample_weight, partial(self._fit, validation=(X_val, y_val)))
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Make one pass over further rows. Rows that are given twice count twice.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like of shape (n_classes,), default=None
            All the classes that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row in the objective.
        X_val, y_val : array-like, default=None
            Validation rows and their classes. They only add to ``history_``.

        Returns
        -------
        self : object
            The estimator. If the call fails, it stays as it was.
        """
        work = partial(self._fit_more, classes=classes, validation=(X_val, y_val))
        self._run_fit(X, y, sample_weight, work)
        return self

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, progress: Progress, validation: Any = (None, None)
    ) -> Warning | None:
        X, y = self._validate(X, y, order="C")
        counts = rules.checked_sample_weight(sample_weight, len(y))
        codes = self._encode_labels(y, self.class_weight, counts).codes
        self._begin()
        return self._learn(X, codes, counts, validation, self.max_iter, progress)

    def _fit_more(
        self, X: Any, y: Any, sample_weight: Any, progress: Progress, classes: Any, validation: Any
    ) -> Warning | None:
        is_first = not hasattr(self, "_stream")
        X, y = self._validate(X, y, order="C", reset=is_first)
        if is_first:
            if classes is None:
                raise ValueError(
                    "The first call of partial_fit needs classes=, all that will occur."
                )
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight='balanced' needs all the rows at once. For partial_fit, pass a "
                    "dict, such as one from sklearn.utils.compute_class_weight on a sample."
                )
            self._encode_labels(np.asarray(classes), self.class_weight, np.ones(len(classes)))
            self._begin()
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call.")
        counts = rules.checked_sample_weight(sample_weight, len(y))
        if self.__sklearn_is_fitted__():
            self._adopt_assigned_weights()
        return self._learn(X, self._codes(y), counts, validation, 1, progress)

    def _adopt_assigned_weights(self) -> None:
        """Go on from `coef_` and `intercept_`, if they are not those that the last pass left."""
        weights = np.column_stack([self._dense_coef(), self._weights()[1]])
        average = self._stream["average"]
        self._require_agreement(
            weights.shape == average.shape
            and len(self.classes_) == len(self._present)
            and np.isfinite(weights).all()
        )
        if not np.array_equal(weights, average):
            self._stream = self._stream | {"current": weights, "average": weights.copy()}

    def _begin(self) -> None:
        k = len(self.classes_)
        check_weights_fit(1 if k == 2 else k, self.n_features_in_)
        self._stream = vars(Stream.empty(1 if k == 2 else k, self.n_features_in_))
        self._present = np.zeros(k, bool)
        self.n_iter_ = 0
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        self.history_: dict[str, list[Any]] = {}

    def _codes(self, y: np.ndarray) -> Indices:
        if not (known := np.isin(y, self.classes_)).all():
            raise ValueError(f"y has the label {y[~known][0]}, which is not in {self.classes_}.")
        return self.classes_.searchsorted(y)

    def _batch(self, design: Design, codes: Indices, counts: Floats) -> Batch:
        weights = counts * self.class_weight_[codes]
        if len(self.classes_) == 2:
            return Batch(design, codes - 1, weights, weights)
        return Batch(design, codes, weights, counts)  # as in LinearSVC

    def _validation_batch(self, X: Any, y: Any, progress: Progress) -> Batch | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val must be given together.")
        X, y = self._validate(X, y, order="C", reset=False)
        design = checked_design(X, np.arange(len(y)), 0, progress.workers, None)
        return self._batch(design, self._codes(y), np.ones(len(y)))

    def _learn(
        self,
        X: Any,
        codes: Indices,
        counts: Floats,
        validation: Any,
        passes: int,
        progress: Progress,
    ) -> Warning | None:
        held_out = self._validation_batch(validation[0], validation[1], progress)
        weights = counts * self.class_weight_[codes]
        rows = np.flatnonzero(weights)
        stream = Stream(**self._stream)
        if not len(rows):
            raise ValueError("Every row has a weight of zero, so there is nothing to fit.")
        design = stream.admit(X, rows, weights[rows], self.fit_intercept, progress.workers)
        batch = self._batch(design, codes[rows], counts[rows])
        records = []
        self._present = self._present | (np.bincount(codes[rows], minlength=len(self._present)) > 0)
        for done in range(1, passes + 1):
            order = np.arange(len(rows))
            if self.shuffle:
                order = shuffled(len(rows), np.random.default_rng([self._seed, self.n_iter_]))
            stream.learn(batch, order, self.C, self.fit_intercept)
            self.coef_ = stream.average[:, :-1].copy()
            self.intercept_ = stream.average[:, -1].copy()
            loss, errors = stream.assess(batch)
            objective = np.vdot(self.coef_, self.coef_) / 2 + self.C * stream.weight * loss
            records.append({"objective": float(objective), "errors": errors})
            records[-1] |= {"coef": self.coef_.copy(), "intercept": self.intercept_.copy()}
            if held_out:
                records[-1]["validation_loss"] = stream.assess(held_out)[0]
            if len(records) > (kept := 1 + _HISTORY_BYTES // self.coef_.nbytes):
                records[-kept - 1]["coef"] = None
            self.n_iter_ += 1
            if progress.advance(1 / passes, f"objective {objective:.6g}") and done < passes:
                break
        self._stream = vars(stream)
        for record in records:
            self._remember(record, kept)
        status = Status.TIME_LIMIT if done < passes else Status.CONVERGED
        return self._convergence_warning(np.array([status]), f"objective {objective:.6g}")

    def _remember(self, record: dict[str, Any], kept: int) -> None:
        length = len(self.history_.get("coef", ()))
        for name in {**self.history_, **record}:
            if name not in self.history_:
                self.history_[name] = [np.nan] * length
            self.history_[name].append(record.get(name, np.nan))
        if length >= kept:
            self.history_["coef"][length - kept] = None
