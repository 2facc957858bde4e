"""Puts svmkit's estimators into `sklearn.svm`, for code that builds them itself."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any

import joblib
import sklearn.svm
from joblib.parallel import LokyBackend, MultiprocessingBackend

import svmkit
from svmkit._public import public

_NAMES = "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "LinearSVC", "LinearSVR", "l1_min_c"
# What puts back all that has been replaced. It is empty unless the patch is in force.
_undo = ExitStack()


def _start_worker(initializer: Callable[..., object] | None, arguments: tuple[Any, ...]) -> None:
    patch_sklearn()
    if initializer:
        initializer(*arguments)


class _PatchesWorkers:
    """joblib keeps workers only while their initializer stays the same, so none is ever stale."""

    backend_kwargs: dict[str, Any]

    def configure(self, *arguments: Any, **options: Any) -> int:
        given = self.backend_kwargs | options
        options["initializer"] = _start_worker
        options["initargs"] = given.get("initializer"), given.get("initargs", ())
        return super().configure(*arguments, **options)  # type: ignore[misc]


class _Loky(_PatchesWorkers, LokyBackend):
    pass


class _Multiprocessing(_PatchesWorkers, MultiprocessingBackend):
    pass


@public()
def patch_sklearn() -> AbstractContextManager[object]:
    """Make the estimators in ``sklearn.svm`` svmkit's, here and in joblib's worker processes.

    Call it before you import the code that is to use them: a module that has already run
    ``from sklearn.svm import SVC`` keeps scikit-learn's class.

    Returns
    -------
    context manager
        The patch is in force at once. In a ``with`` statement, it ends with the block, unless it
        was in force before.

    Examples
    --------
    >>> import sklearn.svm
    >>> import svmkit
    >>> with svmkit.patch_sklearn():
    ...     sklearn.svm.SVC is svmkit.SVC
    True
    """
    scope = ExitStack()
    if sklearn.svm.SVC is svmkit.SVC:
        return scope
    for name, ours in {name: getattr(svmkit, name) for name in _NAMES}.items():
        _undo.callback(setattr, sklearn.svm, name, getattr(sklearn.svm, name))
        setattr(sklearn.svm, name, ours)
    for name, backend in ("loky", _Loky), ("multiprocessing", _Multiprocessing):
        _undo.callback(joblib.register_parallel_backend, name, joblib.parallel.BACKENDS[name])
        joblib.register_parallel_backend(name, backend)
    scope.callback(unpatch_sklearn)
    return scope


@public()
def unpatch_sklearn() -> None:
    """Undo ``patch_sklearn``. Models and imports from meanwhile stay svmkit's."""
    _undo.close()
