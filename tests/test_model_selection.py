"""svmkit.model_selection gives the answers of scikit-learn's functions, from one kernel matrix."""

import inspect
import math
import signal
import threading
import time
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as theirs
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from truth import noisy

import svmkit
from svmkit import SVC, SVCCV, SVR, SVRCV, LinearSVC, NuSVC
from svmkit import model_selection as ours
from svmkit._estimators.resampling import Call
from svmkit._fit.paths import FoldPaths
from svmkit._gram.vector import VectorGram
from svmkit._search import kernel_job
from svmkit._search.seeds import Seed
from svmkit.kernels import RBF, Laplacian, Linear

TOL = 1e-3


@pytest.fixture
def calls(monkeypatch):
    """Counts the calls of each route."""
    counts = Counter()

    def spy(owner, name, label):
        original = getattr(owner, name)

        def counted(*args, **kwargs):
            counts[label] += 1
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    spy(Call, "pass_to", "scikit-learn")
    spy(FoldPaths, "walk", "batch")
    spy(kernel_job, "solve_svm", "general")
    spy(Seed, "__init__", "seed")
    spy(VectorGram, "square", "square")
    return counts


def data(model, n, d=4, classes=2):
    X, labels, signal = noisy(n, d, classes)
    return X, labels if is_classifier(model) else signal


def method_of(model):
    return "decision_function" if hasattr(model, "decision_function") else "predict"


@pytest.mark.parametrize("name", ours.__all__)
def test_the_signatures_are_scikit_learns(name):
    own, other = (inspect.signature(getattr(home, name)).parameters for home in (ours, theirs))
    other = {key: value for key, value in other.items() if key != "fit_params"}  # gone since 1.8
    assert list(own) == list(other)
    for key, parameter in own.items():
        assert (parameter.kind, repr(parameter.default)) == (
            other[key].kind,
            repr(other[key].default),
        )


@pytest.mark.parametrize("cv", [3, KFold(20)], ids=["3 folds", "20 folds"])
@pytest.mark.parametrize(
    ("name", "options", "classes", "route"),
    [
        ("SVC", {}, 2, "batch"),
        ("SVC", {"gamma": 0.3, "C": 10, "class_weight": "balanced"}, 3, "batch"),
        ("SVC", {"kernel": "linear", "decision_function_shape": "ovo"}, 3, "batch"),
        ("SVC", {"gamma": 1, "C": 3, "decision_function_shape": "ovo"}, 12, "general"),
        ("NuSVC", {"gamma": 0.3}, 2, "general"),
        ("SVR", {"kernel": "poly", "gamma": 0.2, "coef0": 1}, 2, "batch"),
        ("NuSVR", {}, 2, "general"),
        ("OneClassSVM", {"gamma": 0.3}, 2, "general"),
    ],
    ids=str,
)
def test_predictions_are_those_of_libsvm(name, options, classes, route, cv, calls):
    model = getattr(svmkit, name)(tol=1e-6, **options)
    X, y = data(model, 120, classes=classes)
    y = None if name == "OneClassSVM" else y
    if options.get("decision_function_shape") == "ovo" and classes > 3:
        method = "predict"
    else:
        method = method_of(model)
    own = ours.cross_val_predict(model, X, y, cv=cv, method=method)
    peer = getattr(sklearn.svm, name)(tol=1e-8, **options)
    assert_allclose(own, theirs.cross_val_predict(peer, X, y, cv=cv, method=method), atol=2e-4)
    assert calls[route]
    assert not calls["scikit-learn"]
    assert calls["seed"] == (cv != 3 and classes < 12)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    regression=st.booleans(),
    C=st.sampled_from([0.01, 1, 30]),
    n_splits=st.sampled_from([2, 20]),
)
def test_any_weights_and_any_splits(seed, regression, C, n_splits):
    rng = np.random.default_rng(seed)
    X, labels, signal = noisy(40, classes=3, seed=seed)
    model = (SVR if regression else SVC)(C=C, tol=1e-7, gamma=rng.choice(["scale", "auto"]))
    weights = rng.choice([0, 0.5, 1, 3], 40, p=[0.1, 0.3, 0.3, 0.3])
    if n_splits == 2:  # bootstraps
        cv = [(rng.integers(0, 40, 90), rng.integers(0, 40, 9)) for _ in range(2)]
    else:
        cv = list(ShuffleSplit(n_splits, test_size=2, random_state=seed).split(X))

    def scoring(model, X, y):
        return float(getattr(model, method_of(model))(X).ravel()[0])

    call = model, X, signal if regression else labels
    options = {"cv": cv, "scoring": scoring, "params": {"sample_weight": weights}}
    expected = theirs.cross_val_score(*call, **options)
    assert_allclose(ours.cross_val_score(*call, **options), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "form"),
    [
        ("rbf", sparse.csr_array),
        ("rbf", pd.DataFrame),
        (RBF("scale", columns=[0, 1]) + 0.1 * Linear(), np.asarray),
        (Laplacian(0.2), np.asarray),
        (rbf_kernel, np.asarray),
        ("precomputed", rbf_kernel),
        ("precomputed", lambda X: rbf_kernel(X, X + 0.1)),  # not symmetric
    ],
)
@pytest.mark.parametrize("scoring", [None, "accuracy", "roc_auc"])
def test_scores_with_any_kernel_and_input(kernel, form, scoring, calls):
    X, y, _ = noisy(90)
    call = SVC(kernel=kernel), form(X), np.array(["no", "yes"])[y]
    options = {"scoring": scoring, "cv": GroupKFold(3), "groups": np.arange(90) % 7}
    own = ours.cross_val_score(*call, **options)
    assert_allclose(own, theirs.cross_val_score(*call, **options), strict=True)
    assert not calls["scikit-learn"]


def test_probabilities_and_several_outputs(calls):
    X, y, signal = noisy(90, classes=3)
    indicator = np.column_stack([y == 0, X[:, 1] > 0]).astype(int)
    for model, target, method in [
        (SVC(probability=True, random_state=0), y, "predict_proba"),
        (SVC(class_weight="balanced"), indicator, "decision_function"),
        (SVR(), np.column_stack([signal, X[:, 1]]), "predict"),
    ]:
        own, other = (
            home.cross_val_predict(model, X, target, cv=KFold(18), method=method)
            for home in (ours, theirs)
        )
        assert_allclose(own, other, atol=5 * TOL)
    own = ours.cross_val_predict(SVC(), X, sparse.csr_array(indicator))
    assert_array_equal(own.toarray(), theirs.cross_val_predict(SVC(), X, indicator))
    assert not calls["scikit-learn"]


@pytest.mark.parametrize("groups", [None, np.arange(60) % 4])
@pytest.mark.parametrize(
    "model", [SVC(), SVR(kernel="linear"), SVCCV(Cs=2, gammas=1, cv=2)], ids=repr
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_permutations_are_scikit_learns(model, groups, calls, monkeypatch):
    monkeypatch.setattr("svmkit._plan.search._FOLDS_AT_A_TIME", 9)
    X, y = data(model, 60)
    options = {"groups": groups, "cv": 3, "n_permutations": 7, "random_state": 3}
    own = ours.permutation_test_score(model, X, y, **options)
    assert not calls["scikit-learn"]
    for answer, other in zip(
        own, theirs.permutation_test_score(model, X, y, **options), strict=True
    ):
        assert_allclose(answer, other, atol=1e-6)
    assert own[2] == 1 / 8


@pytest.mark.parametrize("sizes", [(20, 20), (7, 31), (5, 11, 11, 18), (6, 7, 8, 9, 10, 11)])
def test_permutations_share_stratified_splits(sizes, monkeypatch):
    y = np.repeat(list("zebras")[: len(sizes)], sizes)
    X = noisy(len(y))[0]
    options = {"cv": 4, "n_permutations": 40}
    expected = theirs.permutation_test_score(SVC(), X, y, **options)[1]
    split = theirs.StratifiedKFold.split
    asked = []
    monkeypatch.setattr(
        theirs.StratifiedKFold, "split", lambda *a, **k: asked.append(1) or split(*a, **k)
    )
    assert_allclose(ours.permutation_test_score(SVC(), X, y, **options)[1], expected)
    assert len(asked) <= math.factorial(len(sizes))


@pytest.mark.parametrize("cv", [3, ShuffleSplit(2, random_state=0)], ids=repr)
def test_a_nested_search_computes_its_inner_products_once(cv, calls):
    X, y, _ = noisy(150, 3000)
    X[:, :200] += 0.3 * y[:, None]
    grid = {"C": [0.1, 1, 10], "gamma": [3e-5, 3e-4]}
    own = ours.cross_val_score(SVCCV(Cs=grid["C"], gammas=grid["gamma"], cv=3), X, y, cv=cv)
    assert (calls["square"], calls["scikit-learn"]) == (1, 0)
    peer = GridSearchCV(sklearn.svm.SVC(tol=1e-6), grid, cv=3)
    X = np.linalg.qr(X.T, "r").T  # the same distances, in fewer features
    assert_allclose(own, theirs.cross_val_score(peer, X, y, cv=cv))


@pytest.mark.parametrize(
    "search",
    [
        SVRCV(gammas=1, epsilons=1, cv=2, refit="one_se"),
        SVCCV(
            Cs=2,
            gammas=2,
            cv=2,
            scoring=["f1", "neg_log_loss"],
            refit="neg_log_loss",
            random_state=0,
        ),
    ],
    ids=repr,
)
def test_a_nested_search_chooses_and_scores_as_it_does_alone(search, calls):
    X, y = data(search, 70)
    options = {"cv": 2, "params": {"sample_weight": 1 + np.arange(70) % 3}}
    own = ours.cross_val_score(search, X, y, **options)
    assert not calls["scikit-learn"]
    assert_allclose(own, theirs.cross_val_score(search, X, y, **options), atol=TOL)


def test_a_search_on_wide_data_and_its_final_fit_share_one_matrix(calls):
    X, y, _ = noisy(60, 3000)
    search = SVCCV(Cs=2, gammas=["scale", 1e-4]).fit(X, y)
    assert calls["square"] == 1
    plain = SVC(**search.best_params_).fit(X, y)
    assert_allclose(search.decision_function(X), plain.decision_function(X), atol=1e-9)


def test_leaving_one_out_refits_only_support_vectors(calls):
    X, y, _ = noisy(600, 2, noise=0.05)
    model = SVC(kernel="linear", C=10)  # tall, so that the general solver takes it
    own = ours.cross_val_predict(model, X, y, cv=LeaveOneOut(), method="decision_function")
    support = model.fit(X, y).support_
    assert calls["general"] == 1 + len(support) < 200
    for sample in [*support[:3], *np.setdiff1d(range(600), support)[:3]]:
        peer = sklearn.svm.SVC(kernel="linear", C=10, tol=1e-7)
        peer.fit(np.delete(X, sample, 0), np.delete(y, sample))
        assert own[sample] == pytest.approx(peer.decision_function(X[[sample]])[0], abs=TOL)


@pytest.mark.parametrize("cv", [KFold(5), KFold(25)], ids=repr)
@pytest.mark.parametrize(
    "model",
    [
        SVC(C=300, gamma=0.02),
        SVC(C=1e-5, gamma=0.1),
        SVC(kernel="sigmoid", C=10, gamma=0.5),
        NuSVC(gamma=0.1),
        SVR(C=10, gamma=0.1),
    ],
    ids=repr,
)
def test_held_out_labels_do_not_move_their_own_predictions(model, cv, calls):
    X, y = data(model, 350, classes=3)
    y = y > 0 if is_classifier(model) else y
    test = next(cv.split(X))[1]
    flipped = y.copy()
    flipped[test] = ~y[test] if is_classifier(model) else -y[test]
    before, after = (
        ours.cross_val_predict(model, X, own, cv=cv, method=method_of(model))[test]
        for own in (y, flipped)
    )
    assert np.abs(before - after).max() <= min(TOL, np.ptp(before) / 100)
    is_safe = model.kernel != "sigmoid" and getattr(model, "C", 1) >= 1
    assert calls["seed"] == 2 * (cv.n_splits > 5 and is_safe)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_given_matrix_seeds_its_folds_only_if_it_is_semidefinite(sign, calls):
    X, y, _ = noisy(60)
    K = rbf_kernel(X) + sign * 0.3 * rbf_kernel(X, gamma=9)
    ours.cross_val_score(SVC(kernel="precomputed"), K, y, cv=LeaveOneOut())
    assert calls["seed"] == (sign > 0)


def test_the_rest_is_left_to_scikit_learn(calls):
    X, y, _ = noisy(40)
    rare = np.r_[2, y[1:]]
    cases = [
        (LinearSVC(), y, {}),
        (make_pipeline(StandardScaler(), SVC()), y, {}),
        (SVC(), rare, {}),  # one fold lacks a class
        (SVCCV(Cs=2, gammas=1, cv=2), y, {"scoring": lambda search, X, y: search.C_}),
    ]
    for model, target, options in cases:
        own = ours.cross_val_score(model, X, target, cv=KFold(3).split(X), **options)
        assert_array_equal(own, theirs.cross_val_score(model, X, target, cv=KFold(3), **options))
    assert calls["scikit-learn"] == len(cases)


def test_failures_follow_scikit_learns_rules():
    X, y, _ = noisy(40)
    order = y.argsort()
    cv = [(order[:20], order[20:]), (order[::2], order[1::2])]
    with pytest.warns(FitFailedWarning, match="two classes"):
        assert ours.cross_val_score(SVC(), X, y, cv=cv, error_score=-1)[0] == -1
    with pytest.raises(ValueError, match="'C' parameter"):
        ours.cross_val_score(SVC(C=-1), X, y, error_score="raise")
    with pytest.raises(ValueError, match="only works for partitions"):
        ours.cross_val_predict(SVC(), X, y, cv=ShuffleSplit(2))
    with pytest.raises(ValueError, match="n_permutations"):
        ours.permutation_test_score(SVC(), X, y, n_permutations=0)
    with pytest.raises(AttributeError, match="predict_proba"):
        ours.cross_val_score(SVC(), X, y, scoring="neg_log_loss", error_score="raise")


def test_the_callers_objects_are_untouched_and_threads_change_nothing():
    X, y, _ = noisy(700, 20, classes=3)
    X.flags.writeable = y.flags.writeable = False
    model = SVC(gamma=0.05)
    one, many = (
        ours.cross_val_predict(model, X, y, cv=KFold(70), method="decision_function", n_jobs=n)
        for n in (1, 3)
    )
    assert_array_equal(one, many)
    assert vars(model) == vars(clone(model))


def test_leaving_one_out_takes_memory_for_the_matrix_and_not_for_each_fold():
    X, y, _ = noisy(1000, 30, noise=0.1)
    tracemalloc.start()
    ours.cross_val_score(SVC(gamma=0.01), X, y, cv=LeaveOneOut(), n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 1000**2 + (9 << 20)  # each fold's weights would add 8 MB


def test_each_fit_stops_at_max_time_and_progress_shows(calls, capsys):
    X, y, _ = noisy(40_000, 20)
    with pytest.warns(ConvergenceWarning, match="2 fits warned.*max_time"):
        scores = ours.cross_val_score(SVC(max_time=1e-4), X, y, cv=2, verbose=1)
    assert np.isfinite(scores).all()
    assert not calls["scikit-learn"]
    assert "[cross_val_score" in capsys.readouterr().out


def test_ctrl_c_ends_it():
    X, y, _ = noisy(1500, 20)
    threads = threading.active_count()
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    began = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        ours.permutation_test_score(SVC(gamma=0.05), X, y, n_permutations=10**6)
    timer.join()
    assert time.perf_counter() - began < 5
    assert threading.active_count() <= threads
