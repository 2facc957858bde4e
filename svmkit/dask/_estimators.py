"""SVC and SVR for Dask collections."""

from __future__ import annotations

import copy
import inspect
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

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
from svmkit._docs import with_shared_docs
from svmkit._estimators import classifiers, single_machine
from svmkit._estimators.classifying import offers_probabilities
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._fit.progress import Progress
from svmkit._gram.base import Gram
from svmkit._gram.specs import Kernel, stored
from svmkit._typing import Floats, Indices
from svmkit.kernels import Kernel as KernelObject

_CLIENT = rules.Rule(lambda value: isinstance(value, Client), "a distributed.Client") | rules.NONE


def _without_rows(X: Any) -> Any:
    """Return a stand-in with the columns of a Dask collection."""
    if not (isinstance(X, da.Array) or is_frame(X)):
        raise TypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions.")
    if not isinstance(X, da.Array):
        return X.dtypes.to_frame().T[:0]
    if np.isnan(X.shape[1]):
        raise ValueError("The number of columns of X is unknown. Call X.compute_chunk_sizes().")
    return np.empty((0, X.shape[1]))


def _given(X: Any, y: Any, sample_weight: Any) -> dict[str, Any]:
    """Return the inputs that have a value for each sample, by name."""
    inputs = {"X": X, "y": y, "sample_weight": sample_weight}
    return {name: v for name, v in inputs.items() if v is not None and not np.isscalar(v)}


def _for_driver(pairing: Pairing) -> Delayed:
    """Return a task for the whole of each lazy input but X, and for the ends of the indices."""
    join = dask.delayed(joined, pure=False)
    vectors = {name: join(blocks) for name, blocks in pairing.blocks.items() if name != "X"}
    return dask.delayed((vectors, pairing.index_ends), pure=False)


def _on_block(
    block: Any, model: Parcel[KernelEstimator], method: str, empty: np.ndarray
) -> np.ndarray:
    return getattr(model.open(), method)(block) if block.shape[0] else empty


class OnCluster(KernelEstimator):
    _local: ClassVar[type[KernelEstimator]]
    _metric: ClassVar[Callable[..., float]]
    client: Client | None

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

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        if self.kernel == "precomputed" or (
            isinstance(self.kernel, KernelObject) and self.kernel._reads_text()
        ):
            raise ValueError(f"On a cluster, the kernel must read numbers, unlike {self.kernel!r}.")
        client = self._connection()
        began = time.perf_counter()
        with outside_task_pool(), client.as_current(), Link(client, progress.workers) as link:
            rows, y, sample_weight = self._computed(link, X, y, sample_weight)
            if len(y) != rows.shape[0]:
                raise ValueError(f"X has {rows.shape[0]} samples, but y has {len(y)}.")
            counts = rules.checked_sample_weight(sample_weight, len(y))
            warning = self._fit_checked(rows, y, counts, progress)
        self.traffic_ = vars(rows.traffic) | {"seconds": time.perf_counter() - began}
        return warning

    def _computed(
        self, link: Link, X: Any, y: Any, sample_weight: Any
    ) -> tuple[ClusterRows, np.ndarray, Any]:
        """Return X on the cluster, and the checked y and the weights on the driver."""
        columns = _without_rows(X) if dask.is_dask_collection(X) else None
        if columns is None:
            X = self._validate(X)
        pairing = Pairing(_given(X, y, sample_weight), link.client)
        blocks = pairing.blocks.get("X") or [dask.delayed(X, traverse=False, pure=False)]
        *chunks, summary = link.hold(link.client.compute([*blocks, _for_driver(pairing)]))
        vectors, index_ends = link.results([summary])[0]
        names = getattr(self, "feature_names_in_", None)
        y = validate_data(self, y=vectors.get("y", y))  # which forgets the names
        if columns is not None:
            validate_data(self, columns, skip_check_array=True)
        elif names is not None:
            self.feature_names_in_ = names
        rows = ClusterRows(link, chunks)
        pairing.confirm(index_ends)  # from here on, checksums guard the rows
        return rows, y, vectors.get("sample_weight", sample_weight)

    def _training_gram(self, X: Any, counts: Floats, balanced: bool, progress: Progress) -> Gram:
        kernel: Kernel = self._resolved_kernel(X.stand_in(counts), np.ones(2))
        self._kernel = stored(kernel)
        return ClusterGram(kernel, X, np.flatnonzero(counts))

    def _copy_of_rows(self, X: Any, rows: Indices) -> Any:
        return super()._copy_of_rows(X.take(rows), np.arange(len(rows)))

    def to_local(self) -> Any:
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

    def _blockwise(self, method: str, X: Any) -> Any:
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

    def _empty_output(self, method: str, X: Any) -> np.ndarray:
        """Check the columns of a Dask collection, and return `method` of none of its rows."""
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

    def predict(self, X: Any) -> Any:
        """Return each row's prediction.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        array of shape (n_samples,)
            For a Dask collection, a lazy Dask array. It has the blocks of rows of a Dask array,
            and blocks of unknown size for a data frame.
        """
        return self._blockwise("predict", X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of a classifier, or the R^2 of a regressor.

        Parameters
        ----------
        X : Dask array or data frame, or array-like, of shape (n_samples, n_features)
            The rows.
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
            If a merge or shuffle leaves it open which label belongs to which row.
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


def _constructor(local: Any) -> Any:
    """Return an `__init__` with the parameters of `local`, and `client`."""

    def __init__(self: Any, *, client: Client | None = None, **parameters: Any) -> None:
        local.__init__(self, **parameters)
        self.client = client

    own = inspect.signature(__init__)
    both = [*inspect.signature(local.__init__).parameters.values(), own.parameters["client"]]
    vars(__init__)["__signature__"] = own.replace(parameters=both)  # which get_params reads
    return __init__


@with_shared_docs
class SVC(OnCluster, classifiers.SVC):
    """``svmkit.SVC`` for rows that stay on a Dask cluster. The model is the same, up to ``tol``.

    {cluster}
    """

    __init__ = _constructor(classifiers.SVC)
    _rules: ClassVar = {**classifiers.SVC._rules, "client": _CLIENT}
    _local = classifiers.SVC
    _metric = accuracy_score

    def decision_function(self, X: Any) -> Any:
        """Return the margins, as ``svmkit.SVC`` does; lazily, as ``predict`` does."""
        return self._blockwise("decision_function", X)

    @available_if(offers_probabilities)
    def predict_proba(self, X: Any) -> Any:
        """Return the probabilities, as ``svmkit.SVC`` does; lazily, as ``predict`` does."""
        return self._blockwise("predict_proba", X)


@with_shared_docs
class SVR(OnCluster, single_machine.SVR):
    """``svmkit.SVR`` for rows that stay on a Dask cluster. The model is the same, up to ``tol``.

    {cluster}
    """

    __init__ = _constructor(single_machine.SVR)
    _rules: ClassVar = {**single_machine.SVR._rules, "client": _CLIENT}
    _local = single_machine.SVR
    _metric = r2_score
