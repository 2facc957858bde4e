"""Every outside name that is private, or that differs between the supported versions."""

import sys
import warnings
from importlib import import_module
from typing import Any

import numpy as np
import sklearn
import threadpoolctl
from scipy import sparse
from sklearn.callback import CallbackSupportMixin
from sklearn.utils import metadata_routing

_HOOKS = "on_fit_task_begin", "on_fit_task_end"
# What setup.py compiles each build for, in NumPy's names.
_CPU_FEATURES = {"avx512": "X86_V4", "avx2": "X86_V3"}

#: The mixins that this scikit-learn has for estimators: callbacks, and from 1.10 on the request for
#: `sample_weight` under metadata routing.
ESTIMATOR_MIXINS: list[Any] = [CallbackSupportMixin]
if hasattr(metadata_routing, "AutoRequestMixin"):
    ESTIMATOR_MIXINS.append(metadata_routing.AutoRequestMixin)


class _NumPyOpenBLAS(threadpoolctl.OpenBLASController):
    """threadpoolctl 3.8 does not know the name of the BLAS in NumPy 2.6's wheels for Windows."""

    filename_prefixes = ("scipy_openblas",)


if sys.platform == "win32":
    threadpoolctl.register(_NumPyOpenBLAS)


class FitHooks:
    """Tells an estimator's callbacks of one fit, and of up to `n_steps` steps within it."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, n_steps: int) -> None:
        self._root = estimator._init_callback_context(max_subtasks=n_steps)
        self._at_begin, self._at_end = (
            {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
            for metadata in _metadata_for_hooks(estimator, sample_weight)
        )

    def begin(self) -> None:
        self._root.call_on_fit_task_begin(**self._at_begin)

    def step(self, name: str) -> bool:
        """Report a finished step, and return whether a callback asks to stop."""
        task = self._root.subcontext(task_name=name)
        task.call_on_fit_task_begin(**self._at_begin)
        return bool(task.call_on_fit_task_end(**self._at_end))

    def end(self) -> None:
        self._root.call_on_fit_task_end(**self._at_end, reconstruction_attributes={})


def _metadata_for_hooks(estimator: Any, sample_weight: Any) -> list[dict[str, Any]]:
    """scikit-learn 1.9 gives every callback the weights; 1.10 refuses what none has asked for."""
    weights = {"sample_weight": sample_weight}
    if not hasattr(estimator, "_add_callback_routing"):
        return [weights, weights]
    if sample_weight is None:
        return [{}, {}]
    if sklearn.get_config()["enable_metadata_routing"]:
        router = estimator._add_callback_routing(metadata_routing.MetadataRouter(owner=estimator))
        routed = router.route_params(caller="fit", params=weights)["callback"]
    else:
        routed = estimator._get_manual_callback_params(sample_weight)
    return [routed[hook] for hook in _HOOKS]


def set_thread_limit(pool: Any, threads: int) -> None:
    """OpenBLAS's public method heeds only one thread."""
    getattr(pool, "_real_set_num_threads", pool.set_num_threads)(threads)


def sklearn_svm(name: str) -> Any:
    """Return scikit-learn's own class, also while `sklearn.svm` is patched."""
    return getattr(import_module("sklearn.svm._classes"), name)


def set_libsvm_state(model: Any, libsvm: Any, sign: float, gamma: float, samples: Any) -> None:
    """Give an estimator of `sklearn.svm` a `LibsvmModel`, as its compiled code reads one.

    Its public coefficients have this `sign`. `samples` are what a kernel function is called on.
    """
    vectors = np.empty((0, 0)) if libsvm.vectors is None else libsvm.vectors
    coef = np.ascontiguousarray(libsvm.coef, float)
    model._sparse = sparse.issparse(vectors)
    if model._sparse:
        vectors = sparse.csr_matrix(vectors, dtype=float)
        vectors = sparse.csr_matrix((vectors.data, vectors.indices, vectors.indptr), vectors.shape)
        vectors.sort_indices()
        # Its values are read as a dense array, so the zeros must be stored too.
        stored = sparse.csr_matrix(np.ones(coef.shape))
        stored.data = coef.flatten()
        coef = stored
    model.support_vectors_ = vectors if model._sparse else np.array(vectors, float, order="C")
    model.support_ = libsvm.support.astype(np.int32)
    # A model without classes has its one count twice.
    model._n_support = np.resize(libsvm.n_support, max(2, len(libsvm.n_support))).astype(np.int32)
    model._dual_coef_ = coef
    model._intercept_ = np.array(libsvm.intercept, float)
    model.dual_coef_ = sign * coef
    model.intercept_ = sign * model._intercept_
    model._probA, model._probB = (np.array(row, float) for row in libsvm.sigmoids)
    model._effective_probability = bool(libsvm.sigmoids.size)
    model._gamma = gamma
    if samples is not None:
        model._BaseLibSVM__Xfit = samples


def calibrates_probabilities() -> bool:
    """From 1.10 on, `CalibratedClassifierCV` prefers a member's probabilities to its margins."""
    return hasattr(import_module("sklearn.calibration"), "_ensure_logits")


def fitted_gamma(model: Any) -> float:
    """Return the number that a model of `sklearn.svm` has resolved its `gamma` to."""
    return float(model._gamma)


def fitted_sigmoids(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return Platt's parameters of a model of `sklearn.svm`, which 1.9 has deprecated."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return model.probA_, model.probB_


def processor_runs(instruction_set: str) -> bool:
    """Return whether this processor has all the features of "avx2" or "avx512"."""
    report = np.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*report.get("baseline", ()), *report.get("found", ())}
    return _CPU_FEATURES[instruction_set] in features


def are_co_aligned(first: Any, second: Any) -> bool:
    """Return whether two Dask frames or series are made from one frame, block by block."""
    expressions = import_module("dask.dataframe.dask_expr._expr")
    return bool(expressions.are_co_aligned(first.expr, second.expr))
