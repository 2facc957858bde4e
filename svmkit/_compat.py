"""Every outside name that is private, or that differs between the supported versions."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
import sklearn
from sklearn.utils import metadata_routing

#: scikit-learn has callbacks from 1.9 on.
HAS_CALLBACKS = find_spec("sklearn.callback") is not None
_HOOKS = "on_fit_task_begin", "on_fit_task_end"
# What setup.py compiles each build for, in NumPy's names: from 2.4 on, and before.
_CPU_FEATURES = {
    "avx512": ({"X86_V4"}, {"AVX512_SKX"}),
    "avx2": ({"X86_V3"}, {"AVX2", "FMA3"}),
}
_REMOVED_LINEAR_MODELS = "PassiveAggressiveClassifier", "PassiveAggressiveRegressor"


#: The mixins that this scikit-learn has for estimators: callbacks from 1.9 on, and from 1.10 on the
#: request for `sample_weight` under metadata routing.
ESTIMATOR_MIXINS: list[Any] = []
if HAS_CALLBACKS:
    ESTIMATOR_MIXINS.append(import_module("sklearn.callback").CallbackSupportMixin)
if hasattr(metadata_routing, "AutoRequestMixin"):
    ESTIMATOR_MIXINS.append(metadata_routing.AutoRequestMixin)


def with_callbacks(method: Callable[..., None]) -> Callable[..., None]:
    """Return the method so that it tears down the callbacks that `FitHooks` sets up in it."""
    if HAS_CALLBACKS:
        return import_module("sklearn.callback").with_callbacks(method)

    # A frame all the same, so that a warning's stacklevel is one number for all versions.
    def unmanaged(*args: Any, **kwargs: Any) -> None:
        method(*args, **kwargs)

    return unmanaged


class FitHooks:
    """Tells an estimator's callbacks of one fit, and of up to `n_steps` steps within it."""

    def __init__(self, estimator: Any, X: Any, y: Any, sample_weight: Any, n_steps: int) -> None:
        self._root: Any = None
        if HAS_CALLBACKS:
            self._root = estimator._init_callback_context(max_subtasks=n_steps)
            self._at_begin, self._at_end = (
                {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
                for metadata in _metadata_for_hooks(estimator, sample_weight)
            )

    def begin(self) -> None:
        if self._root is not None:
            self._root.call_on_fit_task_begin(**self._at_begin)

    def step(self, name: str) -> bool:
        """Report a finished step, and return whether a callback asks to stop."""
        if self._root is None:
            return False
        task = self._root.subcontext(task_name=name)
        task.call_on_fit_task_begin(**self._at_begin)
        return bool(task.call_on_fit_task_end(**self._at_end))

    def end(self) -> None:
        if self._root is not None:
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
    """From threadpoolctl 3.8 on, OpenBLAS's public method heeds only one thread."""
    getattr(pool, "_real_set_num_threads", pool.set_num_threads)(threads)


def fitted_gamma(model: Any) -> float:
    """Return the number that a model of `sklearn.svm` has resolved its `gamma` to."""
    return float(model._gamma)


def fitted_sigmoids(model: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return Platt's parameters of a model of `sklearn.svm`, which 1.9 has deprecated."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return model.probA_, model.probB_


@contextmanager
def removed_linear_models() -> Iterator[None]:
    """Lend `sklearn.linear_model` empty classes for those that 1.10 has removed.

    skl2onnx 1.20 imports them, and uses them only as keys of its tables.
    """
    module = import_module("sklearn.linear_model")
    missing = [name for name in _REMOVED_LINEAR_MODELS if not hasattr(module, name)]
    for name in missing:
        setattr(module, name, type(name, (), {}))
    try:
        yield
    finally:
        for name in missing:
            delattr(module, name)


def processor_runs(instruction_set: str) -> bool:
    """Return whether this processor has all the features of "avx2" or "avx512"."""
    report = np.show_config(mode="dicts").get("SIMD Extensions", {})
    features = {*report.get("baseline", ()), *report.get("found", ())}
    return any(needed <= features for needed in _CPU_FEATURES[instruction_set])


def are_co_aligned(first: Any, second: Any) -> bool:
    """Return whether two Dask frames or series are made from one frame, block by block."""
    expressions = import_module("dask.dataframe.dask_expr._expr")
    return bool(expressions.are_co_aligned(first.expr, second.expr))
