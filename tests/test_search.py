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
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.feature_selection import RFE, SelectKBest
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

from svmkit import SVC, SVCCV, SVR, SVRCV, LinearSVC, LinearSVCCV, LinearSVR, LinearSVRCV
from svmkit._linear.descent import Descent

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
        {"refit": True, "scoring": ["f1", "recall"]},
        {"refit": "f2", "scoring": lambda model, X, y: {"f1": 0, "recall": 1}},
        {"refit": lambda table: -1},
        {"class_weights": "balanced"},
        {"class_weights": [None], "class_weight": "balanced"},
        {"cv": 1},
        {"preprocessor": SVC()},
    ],
    ids=", ".join,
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
        outer = {"cv": GroupKFold(2), "params": params, "error_score": "raise"}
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


@pytest.mark.parametrize(
    "refit", ["recall", lambda table: 1, False], ids=["name", "function", "no"]
)
@pytest.mark.parametrize("form", [list, lambda names: dict(zip(names, names, strict=True))])
def test_class_weights_and_several_scorers(form, refit):
    X, y, _ = noisy(150, classes=4)
    weights = [None, "balanced", {True: 9}]
    options = {"scoring": form(["f1", "recall"]), "refit": refit, "cv": 3}
    ours = SVCCV(Cs=[0.3, 3], gammas=[0.5], class_weights=weights, **options).fit(X, y == 0)
    grid = {"C": [0.3, 3], "gamma": [0.5], "class_weight": weights}
    theirs = GridSearchCV(sklearn.svm.SVC(tol=1e-7), grid, **options).fit(X, y == 0)
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    for key in "params", "mean_test_f1", "split2_test_recall", "rank_test_recall":
        assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    if refit is False:
        assert ours.best_score_ == ours.cv_results_["mean_test_f1"].max()
        with pytest.raises(AttributeError, match="refit=False"):
            ours.predict(X)
    else:
        assert ours.best_params_ == theirs.best_params_
        assert_array_equal(ours.predict(X), theirs.predict(X))
    if refit == "recall":
        assert (ours.best_score_, ours.score(X, y == 0)) == (
            theirs.best_score_,
            theirs.score(X, y == 0),
        )


def test_several_scorers_get_the_metadata_that_each_asks_for():
    X, y, signal = noisy(90)
    with config_context(enable_metadata_routing=True):
        scoring = {
            name: make_scorer(accuracy_score).set_score_request(sample_weight=request)
            for name, request in [("plain", False), ("weighted", "other")]
        }
        options = {"scoring": scoring, "refit": "weighted", "cv": 2}
        ours = SVCCV(Cs=[1], gammas=[0.5], **options).fit(X, y, other=signal**2)
        theirs = GridSearchCV(SVC(gamma=0.5), {"C": [1]}, **options).fit(X, y, other=signal**2)
    for key in "mean_test_plain", "mean_test_weighted":
        assert_allclose(ours.cv_results_[key], theirs.cv_results_[key])


def test_one_standard_error_takes_the_most_regularised_good_cell():
    X, y, _ = noisy(200)
    search = SVCCV(Cs=[1e-3, 0.3, 1, 3, 10], gammas=[0.03, 0.1, 0.3], refit="one_se").fit(X, y)
    table = pd.DataFrame(search.cv_results_)
    best = table.loc[table.mean_test_score.idxmax()]
    error = best.filter(like="split").astype(float).sem()
    near = table[table.mean_test_score >= best.mean_test_score - error]
    assert search.best_index_ == near.sort_values(["param_C", "param_gamma"]).index[0] != best.name
    assert search.best_score_ == table.mean_test_score[search.best_index_]


def test_a_probability_scorer_needs_no_setting():
    X, y, _ = noisy(120)
    options = {"scoring": "neg_brier_score", "cv": 3}
    ours = SVCCV(Cs=CS, gammas=[0.2], random_state=0, **options).fit(X, y)
    model = SVC(probability=True, random_state=0)
    theirs = GridSearchCV(model, {"C": CS, "gamma": [0.2]}, **options).fit(X, y)
    assert_same_scores(ours, theirs, atol=1e-3)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    assert ours.probability is False


@pytest.mark.parametrize("place", ["alone", "last", "first"])
def test_a_sampler_sees_only_training_samples(place):
    pipeline = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    sampler = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0)
    X, y, _ = noisy(150, classes=5)
    steps = {"alone": [sampler], "last": [StandardScaler(), sampler]}
    steps = steps.get(place, [sampler, StandardScaler()])
    preprocessor = sampler if place == "alone" else pipeline.make_pipeline(*steps)
    options = {"scoring": "f1", "cv": 3}
    ours = SVCCV(Cs=CS, gammas=GAMMAS, preprocessor=preprocessor, **options).fit(X, y == 0)
    whole = pipeline.Pipeline([*zip("ab", steps, strict=False), ("svm", sklearn.svm.SVC(tol=1e-7))])
    theirs = GridSearchCV(whole, {"svm__C": CS, "svm__gamma": GAMMAS}, **options).fit(X, y == 0)
    assert_same_scores(ours, theirs, atol=1e-12)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(clone(ours.best_estimator_).fit(X, y == 0).predict(X), ours.predict(X))
    with pytest.raises(ValueError, match="sample_weight cannot be used with a preprocessor"):
        ours.fit(X, y == 0, sample_weight=np.ones(150))


@pytest.mark.parametrize("search", [SVCCV(kernel="linear", Cs=2), LinearSVCCV(Cs=2)], ids=repr)
def test_recursive_feature_elimination(search):
    X, y, _ = noisy(100, 5, noise=0.1)
    selector = RFE(search, n_features_to_select=1, step=2).fit(X, y)
    assert selector.support_.tolist() == [True, False, False, False, False]
    best = selector.estimator_
    assert_array_equal(best.coef_, best.best_estimator_.coef_)
    assert_array_equal(best.support_, best.best_estimator_.support_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("search", "model", "options"),
    [
        (LinearSVCCV, LinearSVC, {}),
        (LinearSVCCV, LinearSVC, {"penalty": "l1", "class_weight": "balanced"}),
        (LinearSVCCV, LinearSVC, {"penalty": "elasticnet", "loss": "hinge"}),
        (LinearSVCCV, LinearSVC, {"multi_class": "crammer_singer"}),
        (LinearSVRCV, LinearSVR, {"epsilon": 0.1}),
        (LinearSVRCV, LinearSVR, {"penalty": "l1", "loss": "squared_epsilon_insensitive"}),
    ],
)
def test_linear_paths_score_as_separate_fits(search, model, options, form):
    X, labels, signal = noisy(120, 6, classes=3)
    y = labels if model is LinearSVC else signal
    ours = search(Cs=CS, cv=2, **options).fit(form(X), y)
    theirs = GridSearchCV(model(**options), {"C": CS}, cv=2).fit(form(X), y)
    assert_same_scores(ours, theirs, atol=1e-6)
    assert_allclose(ours.coef_, theirs.best_estimator_.coef_)


def test_a_linear_path_on_text_starts_shrunk_and_scores_as_liblinear(monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random(900, 2500, 0.01, "csr", random_state=0)
    y = (X @ rng.normal(size=(2500, 3))).argmax(axis=1)
    starts = []
    begin = Descent.__init__
    monkeypatch.setattr(Descent, "__init__", lambda *a: (starts.append(a[-1]), begin(*a))[1])
    ours = LinearSVCCV(Cs=CS, cv=2, tol=1e-8, refit=False).fit(X, y)
    assert sum(start is not None for start in starts) == 2 * 2 * 3
    theirs = GridSearchCV(sklearn.svm.LinearSVC(tol=1e-8), {"C": CS}, cv=2).fit(X, y)
    assert_same_scores(ours, theirs, atol=1e-12)


@pytest.mark.parametrize("loss", ["epsilon_insensitive", "squared_epsilon_insensitive"])
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_the_default_linear_grid_follows_the_targets_units(penalty, loss):
    X, _, y = noisy(60)
    search = LinearSVRCV(Cs=3, cv=2, penalty=penalty, loss=loss)
    small, large = (search.fit(X, y * unit).cv_results_["mean_test_score"] for unit in (1, 1e3))
    assert_allclose(small, large, atol=1e-4)


def test_a_linear_search_stops_at_max_time():
    X, y, _ = noisy(20_000, 50)
    with pytest.warns(ConvergenceWarning) as caught:
        search = LinearSVCCV(Cs=500, loss="hinge", max_time=0.3).fit(X, y)
    assert "search ran out of time" in str(caught[-1].message)
    assert 1 <= len(search.cv_results_["params"]) < 500


def test_searches_take_several_labels_and_targets():
    X, y, signal = noisy(90, classes=3)
    indicator = np.column_stack([y == 0, X[:, 1] > 0]).astype(int)
    for ours, model, target in [
        (SVCCV(kernel="linear"), SVC(kernel="linear"), sparse.csr_array(indicator)),
        (LinearSVCCV(), LinearSVC(), indicator),
        (LinearSVRCV(), LinearSVR(), np.column_stack([signal, X[:, 1]])),
    ]:
        theirs = GridSearchCV(model, {"C": CS}, cv=2).fit(X, target)
        assert_same_scores(ours.set_params(Cs=CS, cv=2).fit(X, target), theirs, atol=1e-6)
