import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import accuracy_score, make_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    LeaveOneOut,
    ShuffleSplit,
    cross_val_score,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from truth import noisy

from svmkit import SVC, SVCCV, SVR, SVRCV

CS, GAMMAS = [10, 0.1, 1], [0.02, 0.2]


def assert_same_scores(ours, theirs, atol):
    assert ours.cv_results_.keys() == {key.replace("svm__", "") for key in theirs.cv_results_}
    for key, values in theirs.cv_results_.items():
        if key.startswith("param_"):
            assert_array_equal(ours.cv_results_[key.replace("svm__", "")], values)
        elif key.endswith("test_score") and not key.startswith("rank"):
            assert_allclose(ours.cv_results_[key], values, atol=atol, strict=True)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("n", "d"), [(150, 4), (700, 40)])
@pytest.mark.parametrize("preprocessor", [None, StandardScaler()], ids=repr)
def test_scores_are_grid_searchs(classes, n, d, preprocessor):
    X, y, _ = noisy(n, d, classes)
    X *= 0.6
    ours = SVCCV(Cs=CS, gammas=GAMMAS, preprocessor=preprocessor, tol=1e-6).fit(X, y)
    pipeline = Pipeline([("first", preprocessor), ("svm", sklearn.svm.SVC(tol=1e-6))])
    theirs = GridSearchCV(pipeline, {"svm__C": CS, "svm__gamma": GAMMAS}).fit(X, y)
    assert_same_scores(ours, theirs, atol=1e-12)
    assert_array_equal(ours.cv_results_["rank_test_score"], theirs.cv_results_["rank_test_score"])
    assert (ours.C_, ours.gamma_) == tuple(theirs.best_params_.values())
    assert (ours.best_index_, ours.best_score_) == (theirs.best_index_, theirs.best_score_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("cache_size", [0.5, 3, 5, 1000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_regression_within_any_budget(cache_size, form):
    X, _, y = noisy(700, 200)
    X = form(X * (np.abs(X) > 1) / 3)
    grid = {"C": [0.3, 3], "epsilon": [0.05, 0.5], "gamma": ["scale", 0.01]}
    options = {f"{name}s": values for name, values in grid.items()}
    ours = SVRCV(cv=2, cache_size=cache_size, **options).fit(X, y)
    assert_same_scores(ours, GridSearchCV(SVR(), grid, cv=2).fit(X, y), atol=1e-3)
    assert ours.epsilon_ == ours.best_estimator_.epsilon


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "linear"},
        {"kernel": "poly", "coef0": 1},
        {"kernel": "precomputed"},
        {"kernel": lambda A, B: (A @ B.T / 9 + 1) ** 2},
        {"multi_class": "ovr", "class_weight": "balanced"},
        {"multi_class": "dag"},
    ],
    ids=str,
)
def test_other_kernels_and_schemes(options):
    X, y, _ = noisy(600, 9, classes=3)
    X = X @ X.T if options.get("kernel") == "precomputed" else X
    grid = {"C": [0.1, 3]} | ({"gamma": [0.1]} if options.get("kernel", "poly") == "poly" else {})
    ours = SVCCV(Cs=grid["C"], gammas=[0.1], cv=3, tol=1e-6, **options).fit(X, y)
    assert_same_scores(ours, GridSearchCV(SVC(tol=1e-6, **options), grid, cv=3).fit(X, y), 1e-12)


def support_count(model, X, y, sample_weight=None):
    return -len(model.support_) + model.predict(X[:2] + 1).mean()


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", "neg_log_loss", support_count])
@pytest.mark.parametrize(
    "cv", [GroupKFold(3), ShuffleSplit(2, train_size=0.5, random_state=0)], ids=repr
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_any_scorer_splitter_and_weights(scoring, cv):
    X, y, _ = noisy(200)
    extra = {"sample_weight": 1 + np.arange(200) % 3, "groups": np.arange(200) // 17}
    options = {"probability": scoring == "neg_log_loss", "random_state": 0}
    ours = SVCCV(Cs=CS, gammas=["scale"], cv=cv, scoring=scoring, **options).fit(X, y, **extra)
    # scikit-learn 1.6 gives its scorer the weights only by routing.
    with sklearn.config_context(enable_metadata_routing=True):
        model = SVC(**options).set_fit_request(sample_weight=True)
        scorer = sklearn.metrics.get_scorer(scoring)
        if isinstance(scoring, str):
            scorer.set_score_request(sample_weight=True)
        theirs = GridSearchCV(model, {"C": CS, "gamma": ["scale"]}, cv=cv, scoring=scorer)
        if not isinstance(cv, GroupKFold):
            del extra["groups"]
        theirs.fit(X, y, **extra)
    # Calibration folds depend on the order of the rows, which a shuffling splitter changes.
    assert_same_scores(ours, theirs, 0.1 if options["probability"] else 1e-9)
    assert hasattr(ours, "predict_proba") == options["probability"]
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.1)


@pytest.mark.parametrize("preprocessor", [None, SelectKBest(k=10)], ids=repr)
def test_random_labels_score_at_chance(preprocessor):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, 2000)), np.arange(500) % 2
    search = SVCCV(preprocessor=preprocessor).fit(X, y)
    assert abs(search.cv_results_["mean_test_score"].mean() - 0.5) < 0.04
    assert search.best_score_ < 0.58


def test_the_default_grid_grows_towards_the_optimum_and_is_refined():
    X = np.random.default_rng(0).random((900, 2))
    y = (np.floor(12 * X).sum(axis=1) + np.floor(12 * X[:, 1])) % 2  # twelve stripes
    X[:, 1] *= 0.001
    X[:20, 1] += 10  # a few far rows make gamma="scale" much too small
    search = SVCCV().fit(X, y)
    scale = 1 / (2 * X.var())
    assert search.gamma_ > 16 * scale
    assert search.best_score_ > 0.93
    tried = np.log(search.cv_results_["param_gamma"].data / scale) / np.log(4)
    assert np.isclose(tried % 1, 0.5).any()


def test_the_default_regression_grid_follows_the_targets_units():
    X, _, y = noisy(150, noise=0.1)
    small, large = (SVRCV().fit(X, y * unit) for unit in (1, 1e4))
    assert small.best_score_ > 0.95
    assert large.best_score_ == pytest.approx(small.best_score_, abs=1e-3)


def test_a_data_frame_with_text():
    X, y, _ = noisy(120)
    frame = pd.DataFrame({"size": 1e4 * X[:, 0], "kind": np.where(X[:, 2] > 0, "a", "b")})
    encode = make_column_transformer((StandardScaler(), ["size"]), (OneHotEncoder(), ["kind"]))
    search = SVCCV(Cs=2, gammas=2, preprocessor=encode).fit(frame, y)
    assert search.score(frame, y) > 0.8
    assert len(search.cv_results_["params"]) == 4
    assert_array_equal(search.feature_names_in_, ["size", "kind"])


def test_results_do_not_depend_on_the_thread_count():
    X, _, y = noisy(900, 40)
    one, many = (SVRCV(Cs=3, gammas=2, epsilons=1, n_jobs=n).fit(X, y) for n in (1, 3))
    assert_array_equal(one.cv_results_["mean_test_score"], many.cv_results_["mean_test_score"])


def test_memory_stays_near_the_budget():
    X, y, _ = noisy(3000, 100)
    tracemalloc.start()
    SVCCV(Cs=[0.1], gammas=6, cv=2, cache_size=80, n_jobs=1).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (80 + 40) << 20  # the six matrices would take 206 MB


@pytest.mark.parametrize("seconds", [1e-6, 1.0])
def test_max_time_returns_the_best_so_far(seconds, capsys):
    X, y, _ = noisy(20_000)
    with pytest.warns(ConvergenceWarning) as caught:
        search = SVCCV(max_time=seconds, verbose=True).fit(X, y)
    assert "search ran out of time" in str(caught[-1].message)
    assert 1 <= len(search.cv_results_["params"]) < 24
    assert search.score(X, y) > 0.75
    assert "best of" in capsys.readouterr().out


def test_a_cell_that_cannot_be_fitted_scores_nan():
    X, y, _ = noisy(100, noise=1)
    with pytest.warns(FitFailedWarning, match="hard margin"):
        search = SVCCV(Cs=[np.inf, 1], kernel="linear").fit(X, y)
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    assert search.best_params_ == {"C": 1}
    with pytest.warns(FitFailedWarning):  # now in pairs that run on threads of their own
        rows, labels, _ = noisy(1500, classes=3, noise=1)
        assert SVCCV(Cs=[np.inf, 1], kernel="linear", cv=2, n_jobs=6).fit(rows, labels).C_ == 1
    with pytest.raises(ValueError, match="hard margin"):
        SVCCV(Cs=[np.inf], kernel="linear").fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"Cs": []},
        {"Cs": [0]},
        {"Cs": 1.5},
        {"gammas": "scale"},
        {"scoring": ["f1", "f1"]},
        {"cv": 1},
        {"preprocessor": SVC()},
    ],
    ids=str,
)
def test_bad_parameters_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}|n_splits"):
        SVCCV(**options).fit(*noisy(50)[:2])


@pytest.mark.filterwarnings("ignore:R.2 score")
def test_a_search_without_any_score_says_why():
    X, _, y = noisy(12)
    with pytest.raises(ValueError, match=r"NaN.*holds out 1 "):
        SVRCV(cv=LeaveOneOut(), Cs=2, gammas=2).fit(X, y)


@pytest.mark.parametrize("to_fit", [True, False])
@pytest.mark.parametrize("to_scorer", [True, False, "other"])
def test_metadata_is_routed_as_in_grid_search(to_fit, to_scorer):
    X, y, signal = noisy(120)
    params = {"groups": np.arange(120) % 7, "sample_weight": 1 + 4.0 * y}
    params |= {"other": np.abs(signal)} if to_scorer == "other" else {}
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(accuracy_score).set_score_request(sample_weight=to_scorer)
        options = {"cv": GroupKFold(3), "scoring": scorer}
        ours = SVCCV(Cs=[0.3, 3], gammas=[0.5], **options).set_fit_request(sample_weight=to_fit)
        model = SVC(gamma=0.5).set_fit_request(sample_weight=to_fit)
        theirs = GridSearchCV(model, {"C": [0.3, 3]}, **options)
        if not to_fit and to_scorer is not True:
            del params["sample_weight"]
        # Before 1.8, scikit-learn's default scorer does not follow a search's routes.
        scoring = scorer if sklearn.__version__.startswith(("1.6.", "1.7.")) else None
        outer = {"cv": GroupKFold(2), "scoring": scoring, "params": params, "error_score": "raise"}
        nested = [cross_val_score(search, X, y, **outer) for search in (ours, theirs)]
        tables = [search.fit(X, y, **params).cv_results_ for search in (ours, theirs)]
        with pytest.raises(TypeError, match="unknown"):
            ours.fit(X, y, **params, unknown=y)
    assert_allclose(*nested)
    assert_allclose(*(table["mean_test_score"] for table in tables))


def test_metadata_is_routed_to_the_preprocessor_and_the_default_score():
    X, _, y = noisy(80)
    weights = np.arange(80.0)
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        search = SVRCV(Cs=1, gammas=1, epsilons=1, preprocessor=scaler)
        search.set_fit_request(sample_weight=False).set_score_request(sample_weight=True)
        score = search.fit(X, y, sample_weight=weights).score(X, y, sample_weight=weights)
    assert_allclose(search.best_estimator_[0].mean_, np.average(X, axis=0, weights=weights))
    assert_allclose(score, r2_score(y, search.predict(X), sample_weight=weights))


def test_scorers_on_other_threads_see_the_callers_configuration():
    X, y, _ = noisy(600)
    seen = set()

    def scorer(model, X, y):
        seen.add((threading.current_thread().name[:6], get_config()["assume_finite"]))
        return 1.0

    with config_context(assume_finite=True):
        SVCCV(Cs=1, gammas=2, scoring=scorer, n_jobs=2).fit(X, y)
    assert seen == {("svmkit", True)}
