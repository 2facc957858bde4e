"""Fast, exact support vector machines as scikit-learn estimators."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each name is imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "SVC": "_estimators.classifiers",
    "NuSVC": "_estimators.classifiers",
    "SVR": "_estimators.single_machine",
    "NuSVR": "_estimators.single_machine",
    "OneClassSVM": "_estimators.single_machine",
    "LinearSVC": "_estimators.linear",
    "LinearSVR": "_estimators.linear",
    "l1_min_c": "_estimators.linear",
    "OnlineSVC": "_estimators.online",
    "ApproximateSVC": "_estimators.approximate",
    "ApproximateSVR": "_estimators.approximate",
    "KernelRidge": "_estimators.ridge",
    "RVC": "_estimators.relevance",
    "RVR": "_estimators.relevance",
    "SVCCV": "_search.estimators",
    "SVRCV": "_search.estimators",
    "Diagnosis": "_diagnosis.report",
    "Finding": "_diagnosis.findings",
    "diagnose": "_diagnosis.report",
    "from_sklearn": "_interchange.scikit_learn",
    "load_libsvm_model": "_interchange.libsvm_reader",
    "save_libsvm_model": "_interchange.libsvm_writer",
    "show_versions": "_versions",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
