"""A search's preprocessor, whose steps may resample as those of imbalanced-learn do."""

from importlib import import_module
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from svmkit._typing import Collection, Matrix

type Steps = list[tuple[str, BaseEstimator]]


class Preprocessed(NamedTuple):
    """Fitted steps, and the training samples that came out of them."""

    steps: Steps
    X: Collection
    y: Matrix

    def pipeline(self, model: BaseEstimator) -> Pipeline:
        has_sampler = any(resamples(step) for _, step in self.steps)
        kind = import_module("imblearn.pipeline").Pipeline if has_sampler else Pipeline
        return kind([*self.steps, (type(model).__name__.lower(), model)])


def transformed(steps: Steps, X: Collection) -> Collection:
    """Return new samples as the model takes them. They are never resampled."""
    for _, step in steps:
        X = X if resamples(step) else step.transform(X)
    return X


def resamples(preprocessor: BaseEstimator | None) -> bool:
    if isinstance(preprocessor, Pipeline):
        return any(resamples(step) for _, step in preprocessor.steps)
    return hasattr(preprocessor, "fit_resample")


def preprocessed(
    preprocessor: BaseEstimator, X: Collection, y: Matrix, params: dict[str, Any]
) -> Preprocessed:
    """Fit a copy of the preprocessor."""
    steps = _flattened("preprocessor", clone(preprocessor))
    for _, step in steps:
        if resamples(step):
            X, y = step.fit_resample(X, y)
        else:
            X = step.fit_transform(X, y, **params)
    return Preprocessed(steps, X, y)


def _flattened(name: str, step: BaseEstimator) -> Steps:
    """A pipeline with a sampler has no one method that returns both X and y."""
    if step in (None, "passthrough"):
        return []
    if not (isinstance(step, Pipeline) and resamples(step)):
        return [(name, step)]
    return [inner for pair in step.steps for inner in _flattened(*pair)]
