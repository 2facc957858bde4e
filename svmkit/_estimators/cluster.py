"""SVC and SVR for Dask collections."""

import copy
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Literal, Self

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from distributed import Client, get_client
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from svmkit import _validation as rules
from svmkit._cluster.gram import ClusterGram
from svmkit._cluster.link import Link, outside_task_pool
from svmkit._cluster.pairing import Pairing, is_frame, is_lazy, joined, whole_rows
from svmkit._cluster.parcel import Parcel
from svmkit._cluster.rows import ClusterRows
from svmkit._estimators import svc, svr
from svmkit._estimators.classifier import offers_probabilities
from svmkit._estimators.inputs import one_output_only, validated
from svmkit._estimators.kernel import kernel_of, resolved
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._fit.progress import Progress
from svmkit._fit.svm import KernelMatrix
from svmkit._public import public
from svmkit._threads import Workers
from svmkit._typing import ClassWeight, Collection, Floats, Gamma, SchemeName, Seed, Vector
from svmkit.kernels import Kernel
from svmkit.kernels._naming import KernelLike

_CLIENT = rules.Rule(lambda value: isinstance(value, Client), "a distributed.Client") | rules.NONE


def _without_rows(X: Collection) -> Collection:
    """Return a stand-in with the columns of a Dask collection."""
    if not (isinstance(X, da.Array) or is_frame(X)):
        raise TypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have samples and columns, but has {X.ndim} dimensions.")
    if not isinstance(X, da.Array):
        return X.dtypes.to_frame().T[:0]
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes().")
    return np.empty((0, X.shape[1]))


def _given(X: Collection, y: Vector, sample_weight: Vector | None) -> dict[str, Any]:
    """Return the inputs that have a value for each sample, by name."""
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    return {name: v for name, v in inputs.items() if v is not None and not np.isscalar(v)}


def _for_driver(pairing: Pairing) -> Delayed:
    """Return a task for the whole of each lazy input but X, and for the ends of the indices."""
    join = dask.delayed(joined, pure=False)
    vectors = {name: join(blocks) for name, blocks in pairing.blocks.items() if name != "X"}
    return dask.delayed((vectors, pairing.index_ends), pure=False)


def _on_block(
    block: Any, model: Parcel[SupportVectorEstimator], method: str, empty: np.ndarray
) -> np.ndarray:
    return getattr(model.open(), method)(block) if block.shape[0] else empty


class OnCluster(SupportVectorEstimator):
    _local: ClassVar[type[SupportVectorEstimator]]
    _metric: ClassVar[Callable[..., float]]
    _takes_several_outputs = False

    def _connection(self) -> Client:
        try:
            client = self.client or get_client()
        except ValueError:
            raise ValueError(
                "No Dask client is running. Start one first:\n\n"
                "    from dask.distributed import Client; client = Client()"
            ) from None
        if client.status != "running":
            raise ValueError(f"The Dask client is {client.status}.")
        return client

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        if self.kernel == "precomputed" or (
            isinstance(self.kernel, Kernel) and self.kernel._reads_objects
        ):
            raise ValueError(f"On a cluster, the kernel must read numbers, unlike {self.kernel!r}.")
        client = self._connection()
        began = time.perf_counter()
        with outside_task_pool(), client.as_current(), Link(client, progress.workers) as link:
            samples, y, sample_weight = self._computed(link, X, y, sample_weight)
            if len(y) != samples.shape[0]:
                raise ValueError(f"X has {samples.shape[0]} samples, but y has {len(y)}.")
            weights = rules.checked_sample_weight(sample_weight, len(y))
            warning = self._fit_checked(kernel_of(self), samples, y, weights, progress)
        self.traffic_ = vars(samples.traffic) | {"seconds": time.perf_counter() - began}
        return warning

    def _computed(
        self, link: Link, X: Collection, y: Collection, sample_weight: Collection
    ) -> tuple[ClusterRows, np.ndarray, Collection]:
        """Return X on the cluster, and the checked y and the weights on the driver."""
        columns = _without_rows(X) if dask.is_dask_collection(X) else None
        if columns is None:
            X = validated(self, X)
        pairing = Pairing(_given(X, y, sample_weight), link.client)
        blocks = pairing.blocks.get("X") or [dask.delayed(X, traverse=False, pure=False)]
        *chunks, summary = link.hold(link.client.compute([*blocks, _for_driver(pairing)]))
        vectors, index_ends = link.results([summary])[0]
        names = getattr(self, "feature_names_in_", None)
        y = vectors.get("y", y)
        if rules.has_several_columns(y):
            raise one_output_only(f"svmkit.dask.{type(self).__name__}")
        y = validate_data(self, y=y)  # which forgets the names
        if columns is not None:
            validate_data(self, columns, skip_check_array=True)
        elif names is not None:
            self.feature_names_in_ = names
        samples = ClusterRows(link, chunks)
        pairing.confirm(index_ends)  # from here on, checksums guard the samples
        return samples, y, vectors.get("sample_weight", sample_weight)

    def _kernel_matrix(
        self, kernel: Kernel, X: Collection, weights: Floats, workers: Workers, centred: bool
    ) -> KernelMatrix:
        kernel, _ = resolved(self, kernel, X.stand_in(weights), np.ones(2))
        return KernelMatrix(kernel, X, ClusterGram(kernel, X, np.flatnonzero(weights)))

    def to_local(self) -> SupportVectorEstimator:
        """Return a copy as the plain estimator, which needs no Dask to run or to unpickle.

        Returns
        -------
        estimator
            A ``svmkit.SVC`` or ``svmkit.SVR``, fitted if this one is.
        """
        local = self._local()
        kept = {k: v for k, v in vars(self).items() if k not in ("client", "traffic_")}
        local.__dict__.update(copy.deepcopy(kept))
        return local

    def _blockwise(self, method: str, X: Collection) -> Collection:
        """Return the local estimator's `method` of X: lazily, if X is a Dask collection."""
        if not dask.is_dask_collection(X):
            return getattr(self._local, method)(self, X)
        empty = self._empty_output(method, X)
        if isinstance(X, da.Array):
            blocks = list(whole_rows(X).to_delayed(optimize_graph=False).ravel())
            sizes = X.chunks[0]
        else:
            blocks = X.to_delayed()  # the optimiser may leave fewer than X.npartitions
            sizes = [np.nan] * len(blocks)
        parts = [
            da.from_delayed(output, (size, *empty.shape[1:]), meta=empty)
            for output, size in zip(self._outputs(method, blocks, empty), sizes, strict=True)
        ]
        return da.concatenate(parts)

    def _empty_output(self, method: str, X: Collection) -> np.ndarray:
        """Check the columns of a Dask collection, and return `method` of none of its samples."""
        check_is_fitted(self)
        columns = _without_rows(X)
        validate_data(self, columns, skip_check_array=True, reset=False)
        one_row = np.zeros((1, X.shape[1]))
        one_row = one_row if isinstance(X, da.Array) else type(columns)(one_row, columns=X.columns)
        with warnings.catch_warnings(action="ignore"):
            return getattr(self._local, method)(self, one_row)[:0]

    def _outputs(self, method: str, blocks: list[Delayed], empty: np.ndarray) -> list[Delayed]:
        model = dask.delayed(Parcel(self.to_local()), pure=False)
        apply = dask.delayed(_on_block, pure=False)
        return [apply(block, model, method, empty) for block in blocks]

    def predict(self, X: Collection) -> Collection:
        """Return each sample's prediction.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        array of shape (n_samples,)
            For a Dask collection, a lazy Dask array. It has the blocks of samples of a Dask array,
            and blocks of unknown size for a data frame.
        """
        return self._blockwise("predict", X)

    def score(self, X: Collection, y: Vector, sample_weight: Vector | None = None) -> float:
        """Return the accuracy of a classifier, or the R^2 of a regressor.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
            The samples.
        y : Dask collection or array-like of shape (n_samples,)
            Their labels or targets.
        sample_weight : Dask collection or array-like of shape (n_samples,), default=None
            Their weights.

        Returns
        -------
        float
            The score.

        Raises
        ------
        ValueError
            If a merge or shuffle leaves it open which label belongs to which sample.
        """
        inputs = _given(X, y, sample_weight)
        if any(map(is_lazy, inputs.values())):
            with outside_task_pool():
                predicted, vectors = self._predictions_with(inputs)
        else:
            predicted = self.predict(X)
            vectors = {}
        weights = vectors.get("sample_weight", sample_weight)
        return type(self)._metric(vectors.get("y", y), predicted, sample_weight=weights)

    def _predictions_with(self, inputs: dict[str, Any]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return the predictions for X, and the other lazy inputs, from one computation."""
        X = inputs["X"]
        client = self.client
        with suppress(ValueError):  # without a cluster, Dask's own threads do the work
            client = client or get_client()
        pairing = Pairing(inputs, client)
        if dask.is_dask_collection(X):
            outputs = self._outputs(
                "predict", pairing.blocks["X"], self._empty_output("predict", X)
            )
        else:
            outputs = [self.predict(X)]
        predicted, (vectors, index_ends) = dask.compute(
            outputs, _for_driver(pairing), scheduler=self.client
        )
        pairing.confirm(index_ends)
        return joined(predicted), vectors

    def __sklearn_clone__(self) -> Self:
        """A client cannot be copied, so clones share it."""
        bare = copy.copy(self)
        twin = super(OnCluster, bare).__sklearn_clone__()
        twin.client = self.client
        return twin

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"client": None}


@public("svmkit.dask")
class SVC(OnCluster, svc.SVC):
    """``svmkit.SVC`` for samples that stay on a Dask cluster. The model is the same, up to ``tol``.

    X is a Dask array or data frame. y and the weights, as Dask collections or in memory, come to
    the driver. ``n_jobs`` is for the driver; a worker uses its own threads. The kernel must read
    numbers, so it cannot be "precomputed".

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``np.inf`` is the hard margin.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        An object from ``svmkit.kernels`` has its own ``gamma``, ``degree`` and ``coef0``. A
        callable takes two collections of samples and returns their kernel matrix. It is asked for
        blocks as they are needed, from one thread at a time.
    degree : int, default=3
        Degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
        ``1 / (n_features * X.var())``, with samples counted by their sample weight; "auto" is
        ``1 / n_features``.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation that the returned model may have, measured in float64.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        The most megabytes of kernel values to keep, for the whole fit. A fit takes only what it
        fills, and none if values are faster to recompute, as with few features.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    warm_start : bool, default=False
        Start from the last fit, which saves time after a change of ``C`` or ``tol``, or after
        samples were appended. On other data it is slower, and the result is the same.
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
    client : distributed.Client, default=None
        The cluster. None is the current client. Clones share it, and pickles leave it out.

    Attributes
    ----------
    traffic_ : dict
        The fit's "rounds" of questions to the workers, their "bytes", and the "seconds_waited" for
        answers, summed over the driver's threads, beside its "seconds".
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class's weights.
    probA_, probB_ : ndarray of shape (n_models,)
        Each binary model's sigmoid, with LIBSVM's signs; empty unless ``probability=True``.
    support_ : ndarray of shape (n_SV,)
        The indices of the training samples that are support vectors; for a classifier, by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Those samples. Empty unless the kernel reads samples of numbers.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_coef_rows, n_SV)
        Their coefficients. Pairs of classes are packed into n_classes - 1 rows, as in
        scikit-learn; otherwise there is a row per binary model.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int, or for a classifier ndarray of shape (n_models,)
        Solver steps.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.
    """

    _rules: ClassVar = {**svc.SVC._rules, "client": _CLIENT}
    _local = svc.SVC
    _metric = accuracy_score

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        probability: bool | Literal["deprecated"] = False,
        multi_class: SchemeName = "ovo",
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        client: Client | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.probability = probability
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.client = client

    def decision_function(self, X: Collection) -> Collection:
        """Return the margins, as ``svmkit.SVC`` does; lazily, as ``predict`` does."""
        return self._blockwise("decision_function", X)

    @available_if(offers_probabilities)
    def predict_proba(self, X: Collection) -> Collection:
        """Return the probabilities, as ``svmkit.SVC`` does; lazily, as ``predict`` does."""
        return self._blockwise("predict_proba", X)


@public("svmkit.dask")
class SVR(OnCluster, svr.SVR):
    """``svmkit.SVR`` for samples that stay on a Dask cluster. The model is the same, up to ``tol``.

    X is a Dask array or data frame. y and the weights, as Dask collections or in memory, come to
    the driver. ``n_jobs`` is for the driver; a worker uses its own threads. The kernel must read
    numbers, so it cannot be "precomputed".

    Parameters
    ----------
    C : float, default=1.0
        The cost of an error beyond ``epsilon``. ``np.inf`` allows none.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        An object from ``svmkit.kernels`` has its own ``gamma``, ``degree`` and ``coef0``. A
        callable takes two collections of samples and returns their kernel matrix. It is asked for
        blocks as they are needed, from one thread at a time.
    degree : int, default=3
        Degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
        ``1 / (n_features * X.var())``, with samples counted by their sample weight; "auto" is
        ``1 / n_features``.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation that the returned model may have, measured in float64.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        The most megabytes of kernel values to keep, for the whole fit. A fit takes only what it
        fills, and none if values are faster to recompute, as with few features.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    warm_start : bool, default=False
        Start from the last fit, which saves time after a change of ``C`` or ``tol``, or after
        samples were appended. On other data it is slower, and the result is the same.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.
    client : distributed.Client, default=None
        The cluster. None is the current client. Clones share it, and pickles leave it out.

    Attributes
    ----------
    traffic_ : dict
        The fit's "rounds" of questions to the workers, their "bytes", and the "seconds_waited" for
        answers, summed over the driver's threads, beside its "seconds".
    support_ : ndarray of shape (n_SV,)
        The indices of the training samples that are support vectors; for a classifier, by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Those samples. Empty unless the kernel reads samples of numbers.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_coef_rows, n_SV)
        Their coefficients. Pairs of classes are packed into n_classes - 1 rows, as in
        scikit-learn; otherwise there is a row per binary model.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int, or for a classifier ndarray of shape (n_models,)
        Solver steps.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.
    """

    _rules: ClassVar = {**svr.SVR._rules, "client": _CLIENT}
    _local = svr.SVR
    _metric = r2_score

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
        client: Client | None = None,
    ) -> None:
        self.C = C
        self.epsilon = epsilon
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.client = client
