"""Advice in terms of the parameters that an estimator has."""

from sklearn.base import BaseEstimator


def _changes(model: BaseEstimator, verb: str, opposite: str) -> list[str]:
    """`verb` is what makes the model more flexible when it is done to C."""
    changes = []
    if hasattr(model, "C"):
        changes.append(f"{verb} C")
    elif hasattr(model, "nu"):
        changes.append(f"{opposite} nu")
    elif hasattr(model, "alpha"):
        changes.append(f"{opposite} alpha")
    if hasattr(model, "gamma_"):
        changes.append(f"{verb} gamma")
    return changes


def _sentence(changes: list[str]) -> str:
    text = ", or ".join(changes)
    return f"{text[0].upper()}{text[1:]}."


def to_fit_more(model: BaseEstimator) -> str:
    is_linear = hasattr(model, "coef_")
    last = "try a model with the RBF kernel" if is_linear else "look for better features"
    return _sentence([*_changes(model, "raise", "lower"), last])


def to_fit_less(model: BaseEstimator) -> str:
    return _sentence([*_changes(model, "lower", "raise"), "add training rows"])
