from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss, recall_score
from truth import noisy

from svmkit import SVC, ApproximateSVC, NuSVC
from svmkit._fit.calibration import assign_folds
from svmkit._model.schemes import Scheme


@pytest.mark.parametrize("n", [150, 2500])
def test_sigmoid_is_platts_on_margins_from_separate_fits(n):
    X, y, _ = noisy(n)
    weights = 1 + np.arange(n) % 3
    options = {"gamma": 0.4, "C": 3, "class_weight": {1: 2}, "tol": 1e-5}
    model = SVC(probability=True, random_state=0, **options).fit(X, y, weights)
    folds = assign_folds([np.flatnonzero(y == c) for c in (0, 1)], n, np.random.RandomState(0))
    margins = np.empty(n)
    for fold in range(5):
        seen = folds != fold
        assert abs(y[~seen].mean() - y.mean()) < 0.02
        part = SVC(**options).fit(X[seen], y[seen], weights[seen])
        margins[~seen] = part.decision_function(X[~seen])
    ones, zeros = weights @ y, weights @ (1 - y)
    target = np.where(y, (ones + 1) / (ones + 2), 1 / (zeros + 2))

    def loss(point):
        z = point[0] * margins + point[1]
        return -weights @ (target * log_expit(z) + (1 - target) * log_expit(-z)) / n

    slope, bias = minimize(loss, [1, 0], tol=1e-9).x
    expected = expit(slope * model.decision_function(X) + bias)
    assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-4)
    # LIBSVM's convention: the first class's probability, from the margin that favours it.
    first = 1 / (1 + np.exp(model.probA_ * -model.decision_function(X) + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_coupling_recovers_probabilities_from_their_ratios():
    truth = np.random.default_rng(0).dirichlet(np.ones(5), size=20).T
    first, second = np.triu_indices(5, 1)
    coupled = Scheme("ovo", np.ones(5, bool)).probabilities(np.log(truth[first] / truth[second]))
    assert_allclose(coupled, truth, atol=1e-10)


@pytest.mark.parametrize("model", [SVC(), NuSVC(nu=0.45, gamma=1)], ids=repr)
@pytest.mark.parametrize("scheme", ["ovo", "ovr", "dag", "ovo_margin"])
@pytest.mark.parametrize("classes", [2, 4])
def test_predict_is_the_most_probable_and_margins_stay(model, scheme, classes):
    X, y, _ = noisy(800, classes=classes, noise=0.3)
    model.set_params(multi_class=scheme, probability=False).fit(X[:400], y[:400])
    margins = model.decision_function(X)
    model.set_params(probability=True, random_state=0).fit(X[:400], y[:400])
    proba = model.predict_proba(X)
    assert_array_equal(model.decision_function(X), margins)
    assert_array_equal(model.predict(X), proba.argmax(axis=1))
    assert_allclose(proba.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X)), proba)
    assert log_loss(y[400:], proba[400:]) < 0.8 * np.log(classes)


def test_random_state_decides_the_result_in_any_thread():
    X, y, _ = noisy(600, classes=3)

    def fit(seed):
        return SVC(probability=True, random_state=seed).fit(X, y).predict_proba(X)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(fit, [0, 1, 0, 1]))
    assert_array_equal(results[0], fit(0))
    assert_array_equal(results[1], results[3])
    assert not np.array_equal(results[0], results[1])


@pytest.mark.parametrize("per_class", [1, 2, 4, 6])
@pytest.mark.parametrize("estimator", [SVC, NuSVC])
def test_tiny_classes_are_not_inverted(estimator, per_class):
    y = np.repeat([0, 1, 2], per_class)
    X = y[:, None] + np.linspace(0, 0.2, len(y))[:, None]
    assert_array_equal(estimator(probability=True, random_state=0).fit(X, y).predict(X), y)


@pytest.mark.parametrize("seed", range(5))
def test_noise_gives_neither_confidence_nor_an_inverted_sigmoid(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(400, 10)), rng.random(400) > 0.5
    model = SVC(C=10, probability=True, random_state=0).fit(X[:200], y[:200])
    assert model.probA_[0] < 0
    assert log_loss(y[200:], model.predict_proba(X[200:])) < 0.75


def test_balanced_classes_keep_their_recall():
    X, _, signal = noisy(800)
    y = signal > 1.7
    model = SVC(probability=True, class_weight="balanced", random_state=0).fit(X, y)
    assert recall_score(y, model.predict(X)) > 0.8


def test_probabilities_need_a_fit_with_them():
    X, y, _ = noisy(40)
    model = SVC(probability="deprecated").fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=True"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize(
    "model",
    [SVC(), NuSVC(nu=0.4), SVC(multi_class="ovr"), ApproximateSVC(n_components=50)],
    ids=repr,
)
@pytest.mark.parametrize(("n", "cuts"), [(380, [1.5]), (3000, [2]), (3000, [-2, 2])])
def test_class_weights_move_labels_and_not_probabilities(model, n, cuts):
    X, _, signal = noisy(n)
    y = np.digitize(signal, cuts)
    model.set_params(class_weight="balanced", probability=True, random_state=0).fit(X, y)
    proba = model.predict_proba(X)
    assert_allclose(proba.mean(axis=0), np.bincount(y) / n, atol=0.025)
    assert_array_equal(model.predict(X), (proba * model.class_weight_).argmax(axis=1))
    assert recall_score(y, model.predict(X), average=None).min() > 0.7
