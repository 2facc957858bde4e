"""OnlineSVC."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from svmkit import _validation as rules
from svmkit._data.design import Design
from svmkit._estimators.inputs import training_data, validated
from svmkit._estimators.linear_base import LinearClassifier
from svmkit._fit.labels import Labels, encode_labels
from svmkit._fit.limits import check_weights_fit
from svmkit._fit.linear import checked_design
from svmkit._fit.progress import Progress
from svmkit._fit.stream import Batch, Stream, shuffled
from svmkit._model.model import Classes
from svmkit._model.schemes import Scheme
from svmkit._monitor import Status
from svmkit._public import public
from svmkit._typing import (
    ClassWeight,
    Collection,
    Floats,
    Indices,
    Mask,
    Seed,
    Vector,
)

_HISTORY_BYTES = 64 << 20  # for the weights of past passes
_Validation = tuple[Collection, Vector | None]


@public()
class OnlineSVC(LinearClassifier):
    """A linear SVM trained by averaged stochastic subgradient steps, with no rate to tune.

    It approaches the optimum of ``LinearSVC(loss="hinge", intercept_scaling=np.inf)`` for all the
    samples that it has been given, in a fixed number of passes. Like any stochastic method, it
    needs features of similar scale. Use it where the data does not fit in memory.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation.
    max_iter : int, default=10
        The passes (epochs) that ``fit`` makes. ``partial_fit`` makes one.
    fit_intercept : bool, default=True
        Whether the model has a constant term.
    shuffle : bool, default=True
        Whether each pass takes the samples in a new random order.
    random_state : int or RandomState, default=None
        Decides that order.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class. "balanced" gives every class the same
        total weight.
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
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        The feature weights.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant terms.
    history_ : dict of lists
        After each pass: "objective", estimated from that pass's samples; "errors", the share of
        their weight that is misclassified; "coef" and "intercept"; and, if validation samples were
        given, their mean hinge loss as "validation_loss" (NaN for a pass without). Past 64 MB, the
        oldest
        "coef" entries become None.
    n_iter_ : int
        The passes made.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class's weights.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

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
    _present: Mask
    _stream: dict[str, Any]

    def __init__(
        self,
        *,
        C: float = 1.0,
        max_iter: int = 10,
        fit_intercept: bool = True,
        shuffle: bool = True,
        random_state: Seed = None,
        class_weight: ClassWeight = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.C = C
        self.max_iter = max_iter
        self.fit_intercept = fit_intercept
        self.shuffle = shuffle
        self.random_state = random_state
        self.class_weight = class_weight
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Collection,
        y: Vector,
        sample_weight: Vector | None = None,
        *,
        X_val: Collection = None,
        y_val: Vector | None = None,
    ) -> Self:
        """Start afresh, and make ``max_iter`` passes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the objective.
        X_val, y_val : array-like, default=None
            Validation samples and their classes. They only add to ``history_``.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._run_fit(X, y, sample_weight, partial(self._fit, validation=(X_val, y_val)))
        return self

    def partial_fit(
        self,
        X: Collection,
        y: Vector,
        classes: Vector | None = None,
        sample_weight: Vector | None = None,
        *,
        X_val: Collection = None,
        y_val: Vector | None = None,
    ) -> Self:
        """Make one pass over further samples. Samples that are given twice count twice.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The new samples.
        y : array-like of shape (n_samples,)
            Their classes.
        classes : array-like of shape (n_classes,), default=None
            All the classes that will occur. The first call needs it.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each sample in the objective.
        X_val, y_val : array-like, default=None
            Validation samples and their classes. They only add to ``history_``.

        Returns
        -------
        self : object
            The estimator. If the call fails, it stays as it was.
        """
        work = partial(self._fit_more, classes=classes, validation=(X_val, y_val))
        self._run_fit(X, y, sample_weight, work)
        return self

    def _fit(
        self,
        X: Collection,
        y: Vector | None,
        sample_weight: Vector | None,
        progress: Progress,
        validation: _Validation = (None, None),
    ) -> Warning | None:
        X, y, given_weights = training_data(self, None, X, y, sample_weight)
        labels = encode_labels(y, self.class_weight, given_weights)
        self._begin(labels)
        return self._learn(X, labels.codes, given_weights, validation, self.max_iter, progress)

    def _fit_more(
        self,
        X: Collection,
        y: Vector,
        sample_weight: Vector | None,
        progress: Progress,
        classes: Vector | None,
        validation: _Validation,
    ) -> Warning | None:
        is_first = not hasattr(self, "_stream")
        X, y = validated(self, X, y, order="C", reset=is_first)
        if is_first:
            if classes is None:
                raise ValueError(
                    "The first call of partial_fit needs classes=, all that will occur."
                )
            if self.class_weight == "balanced":
                raise ValueError(
                    "class_weight='balanced' needs all the samples at once. For partial_fit, pass "
                    "a dict, such as one from sklearn.utils.compute_class_weight on some of them."
                )
            self._begin(
                encode_labels(np.asarray(classes), self.class_weight, np.ones(np.size(classes)))
            )
        elif classes is not None and not np.array_equal(np.unique(classes), self.classes_):
            raise ValueError(f"classes={classes!r} is not the same as on the first call.")
        given_weights = rules.checked_sample_weight(sample_weight, len(y))
        if self.__sklearn_is_fitted__():
            self._adopt_assigned_weights()
        return self._learn(X, self._codes(y), given_weights, validation, 1, progress)

    def _adopt_assigned_weights(self) -> None:
        """Go on from `coef_` and `intercept_`, if they are not those that the last pass left."""
        weights = np.column_stack([self._dense_coef(), self._function().intercept])
        average = self._stream["average"]
        self._require_agreement(
            weights.shape == average.shape
            and len(self.classes_) == len(self._present)
            and np.isfinite(weights).all()
        )
        if not np.array_equal(weights, average):
            self._stream = self._stream | {"current": weights, "average": weights.copy()}

    def _begin(self, labels: Labels) -> None:
        k = len(labels.classes)
        scheme = Scheme("ovr", np.zeros(k, bool))
        self._publish_classes(Classes(labels.classes, scheme, labels.class_weight))
        check_weights_fit(1 if k == 2 else k, self.n_features_in_)
        self._stream = vars(Stream.empty(1 if k == 2 else k, self.n_features_in_))
        self.n_iter_ = 0
        self._seed = int(check_random_state(self.random_state).randint(2**31))
        self.history_: dict[str, list[Any]] = {}

    def _codes(self, y: np.ndarray) -> Indices:
        if not (known := np.isin(y, self.classes_)).all():
            raise ValueError(f"y has the label {y[~known][0]}, which is not in {self.classes_}.")
        return self.classes_.searchsorted(y)

    def _batch(self, design: Design, codes: Indices, given_weights: Floats) -> Batch:
        weights = given_weights * self.class_weight_[codes]
        if len(self.classes_) == 2:
            return Batch(design, codes - 1, weights, weights)
        return Batch(design, codes, weights, given_weights)  # as in LinearSVC

    def _validation_batch(
        self, X: Collection, y: Vector | None, progress: Progress
    ) -> Batch | None:
        if X is None and y is None:
            return None
        if X is None or y is None:
            raise ValueError("X_val and y_val must be given together.")
        X, y = validated(self, X, y, order="C", reset=False)
        design = checked_design(X, np.arange(len(y)), 0, progress.workers, None)
        return self._batch(design, self._codes(y), np.ones(len(y)))

    def _learn(
        self,
        X: Collection,
        codes: Indices,
        given_weights: Floats,
        validation: _Validation,
        passes: int,
        progress: Progress,
    ) -> Warning | None:
        held_out = self._validation_batch(validation[0], validation[1], progress)
        weights = given_weights * self.class_weight_[codes]
        rows = np.flatnonzero(weights)
        stream = Stream(**self._stream)
        if not len(rows):
            raise ValueError("Every sample has a weight of zero, so there is nothing to fit.")
        design = stream.admit(X, rows, weights[rows], self.fit_intercept, progress.workers)
        batch = self._batch(design, codes[rows], given_weights[rows])
        records: list[dict[str, Any]] = []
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
