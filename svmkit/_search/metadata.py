"""Who in a search gets which of the arguments of `fit` and `score`, as in `GridSearchCV`."""

from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.metrics import check_scoring
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    MethodMapping,
    process_routing,
)
from sklearn.utils.validation import has_fit_parameter

from svmkit._data.collection import as_collection, count, take
from svmkit._typing import Floats, Indices
from svmkit._validation import checked_sample_weight


class Metadata(NamedTuple):
    sample_weight: Floats | None  # of the fits
    scorer: dict[str, Any]
    splitter: dict[str, Any]
    preprocessor: dict[str, Any]


def is_routed() -> bool:
    return bool(get_config()["enable_metadata_routing"])


def router(search: BaseEstimator, own: MetadataRequest) -> MetadataRouter:
    """Return the routes. The search's `own` requests stand for those of its model."""
    scorer = own if search.scoring is None else check_scoring(scoring=search.scoring)
    to_scorer = (
        MethodMapping().add(caller="fit", callee="score").add(caller="score", callee="score")
    )
    return (
        MetadataRouter(owner=search)
        .add(estimator=own, method_mapping=_from_fit("fit"))
        .add(scorer=scorer, method_mapping=to_scorer)
        .add(splitter=search.cv, method_mapping=_from_fit("split"))
        .add(preprocessor=search.preprocessor, method_mapping=_from_fit("fit_transform"))
    )


def _from_fit(callee: str) -> MethodMapping:
    return MethodMapping().add(caller="fit", callee=callee)


def for_fit(search: BaseEstimator, params: dict[str, Any], n_samples: int) -> Metadata:
    """Deal out the arguments of `fit`. Without routing, the weights go to all who take them."""
    params = _given(params)
    if is_routed():
        routed = process_routing(search, "fit", **params)
        weights = routed.estimator.fit.get("sample_weight")
        return Metadata(
            None if weights is None else checked_sample_weight(weights, n_samples),
            dict(routed.scorer.score),
            dict(routed.splitter.split),
            dict(routed.preprocessor.fit_transform),
        )
    _refuse_others(params, "sample_weight", "groups")
    splitter = {"groups": params.get("groups")}
    if "sample_weight" not in params:
        return Metadata(None, {}, splitter, {})
    weights = checked_sample_weight(params["sample_weight"], n_samples)
    weighted = {"sample_weight": weights}
    is_taken = has_fit_parameter(search.preprocessor, "sample_weight")
    return Metadata(weights, weighted, splitter, weighted if is_taken else {})


def for_score(search: BaseEstimator, params: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `score` that go to the scorer."""
    params = _given(params)
    if is_routed():
        return dict(process_routing(search, "score", **params).scorer.score)
    _refuse_others(params, "sample_weight")
    return params


def requested(scorer: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that one of several scorers has asked for, by its own names."""
    mapping = MethodMapping().add(caller="score", callee="score")
    routes = MetadataRouter(owner="scoring").add(scorer=scorer, method_mapping=mapping)
    return dict(routes.route_params(caller="score", params=params).scorer.score)


def _given(params: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in params.items() if value is not None}


def _refuse_others(params: dict[str, Any], *known: str) -> None:
    if others := sorted(params.keys() - set(known)):
        raise TypeError(
            f"Got unexpected arguments {others}. Other metadata than {' and '.join(known)} needs "
            "sklearn.set_config(enable_metadata_routing=True)."
        )


def on_samples(params: dict[str, Any], samples: Indices, n_samples: int) -> dict[str, Any]:
    """Return the metadata with these samples of each value that has one entry for each sample."""

    def restricted(value: Any) -> Any:
        is_sequence = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        if is_sequence and count(value) == n_samples:
            return take(as_collection(value), samples)
        return value

    return {name: restricted(value) for name, value in params.items()}
