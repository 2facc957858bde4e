"""Opens what earlier releases stored.

Format 1 named each class by the private module that defined it, and had another form of a fitted
kernel. Its classifiers lack `_decision_weights`, which is right: their class weights are part of
their probabilities. This module is imported with the package, so it imports nothing heavy.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

#: Of the fitted attributes in a pickle. Raise it with every change to them, and migrate the old.
FORMAT_VERSION = 2

# The modules that format 1 names and that are gone, with the public home of what they held. No
# module of ours may take one of these names.
_MOVED = {
    "svmkit._estimators.classifiers": ("svmkit", "SVC NuSVC"),
    "svmkit._estimators.single_machine": ("svmkit", "SVR NuSVR OneClassSVM"),
    "svmkit._search.estimators": ("svmkit", "SVCCV SVRCV"),
    "svmkit.dask._estimators": ("svmkit.dask", "SVC SVR"),
    "svmkit.kernels._simple": (
        "svmkit.kernels",
        "Linear Polynomial RBF Laplacian Sigmoid Cosine Tanimoto Spectrum",
    ),
}
# The parameters that format 1 lacks, also in estimators that are not fitted.
_LATER_PARAMETERS: dict[str, dict[str, Any]] = {
    "SVCCV": {"class_weights": None, "refit": True},
    "SVRCV": {"refit": True},
    "LinearSVC": {"selectivity": 1.0, "probability": False},
    "LinearSVR": {"selectivity": 1.0},
    "OneClassSVM": {"false_alarm_rate": None},
    "KernelRidge": {"fit_intercept": False},
}
# And the fitted attributes.
_LATER_ATTRIBUTES: dict[str, dict[str, Any]] = {
    "KernelRidge": {"intercept_": 0.0},
    "NuSVR": {"epsilon_": float("nan")},
}
_VECTOR_PARAMETERS = {
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
    "rbf": ("gamma",),
    "laplacian": ("gamma",),
}


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        home, names = _MOVED[self.__name__]
        if name not in names.split():
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return getattr(import_module(home), name)


def register_moved_modules() -> None:
    sys.modules.update({name: _MovedModule(name) for name in _MOVED})


def migrated(state: dict[str, Any], owner: str) -> dict[str, Any]:
    """Return the stored attributes of an estimator in the present format."""
    version = state.get("_format_version", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This {owner} was saved in format {version}, and this svmkit reads formats up to "
            f"{FORMAT_VERSION}. Upgrade svmkit to load it."
        )
    state = _LATER_PARAMETERS.get(owner, {}) | state
    if version == 1:
        state = _LATER_ATTRIBUTES.get(owner, {}) | state | {"_format_version": 2}
        if "_kernel" in state:
            state["_kernel"] = _kernel_of_format_1(state["_kernel"])
    return state


def _kernel_of_format_1(old: dict[str, Any]) -> dict[str, Any]:
    name = old["name"]
    if callable(name):
        return {"name": "function", "function": name}
    if name == "precomputed":
        return old
    if name == "blend":
        parts = [
            {"name": "scaled", "kernel": _kernel_of_format_1(part), "weight": weight}
            for part, weight in zip(old["parts"], old["weights"], strict=True)
        ]
        if len(parts) == 1:
            return parts[0]
        return {"name": "product" if old["is_product"] else "sum", "k1": parts[0], "k2": parts[1]}
    if name == "term" and old["k"]:
        normalize = old["kernel"]["name"] == "cosine"
        return {
            "name": "spectrum",
            "k": old["k"],
            "normalize": normalize,
            "columns": old["columns"],
        }
    if name == "term":
        return _kernel_of_format_1(old["kernel"]) | {"columns": old["columns"]}
    parameters = {key: old[key] for key in _VECTOR_PARAMETERS.get(name, ())}
    return {"name": name, **parameters, "columns": None}
