import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import hinge_loss, recall_score
from truth import noisy

from svmkit import LinearSVC, OnlineSVC
from svmkit._estimators import online


def objective(model, X, y):
    loss = len(y) * hinge_loss(y, model.decision_function(X))
    return np.sum(model.coef_**2) / 2 + model.C * loss


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("unit", "C"), [(1, 1), (1e3, 1), (1e-3, 1e4), (1, 1e-3)])
def test_nears_the_optimum_in_any_units(form, unit, C):
    X, y, _ = noisy(5000, 20)
    X = form(unit * X * (X > 0.3))
    best = LinearSVC(loss="hinge", C=C, intercept_scaling=np.inf).fit(X, y)
    assert objective(OnlineSVC(C=C, random_state=0).fit(X, y), X, y) < 1.02 * objective(best, X, y)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("size", [1, 500])
def test_a_stream_of_batches_matches_one_fit(classes, size):
    X, y, _ = noisy(3000, 5, classes, noise=0.1)
    X[:, 0] *= np.sign(X[:, 1]) if classes > 2 else 1
    y = y if classes == 2 else 2 * (X[:, 0] > 0) + (X[:, 1] > 0)
    X += 1000
    model = OnlineSVC(random_state=0)
    for first in range(0, len(y), size):
        model.partial_fit(X[first : first + size], y[first : first + size], classes=range(classes))
    best = LinearSVC(loss="hinge", intercept_scaling=np.inf).fit(X, y)
    assert model.score(X, y) > best.score(X, y) - 0.02
    assert model.n_iter_ == len(model.history_["errors"]) == len(y) // size


def test_rows_sorted_by_class_are_shuffled_well():
    X, y, _ = noisy(40_000, 5)
    X, y = X[np.argsort(y)], np.sort(y)
    best = LinearSVC(loss="hinge", intercept_scaling=np.inf).fit(X, y)
    model = OnlineSVC(max_iter=2, random_state=0).fit(X, y)
    assert objective(model, X, y) < 1.02 * objective(best, X, y)


def test_history_describes_each_epoch():
    X, y, _ = noisy(600)
    model = OnlineSVC(max_iter=4, random_state=0).fit(
        X[:400], y[:400], X_val=X[400:], y_val=y[400:]
    )
    second = OnlineSVC(max_iter=2, random_state=0).fit(X[:400], y[:400])
    entry = {name: values[1] for name, values in model.history_.items()}
    assert_array_equal(entry["coef"], second.coef_)
    assert_array_equal(entry["intercept"], second.intercept_)
    assert_allclose(entry["objective"], objective(second, X[:400], y[:400]))
    assert_allclose(entry["errors"], 1 - second.score(X[:400], y[:400]))
    assert_allclose(
        entry["validation_loss"], hinge_loss(y[400:], second.decision_function(X[400:]))
    )
    assert "validation_loss" not in second.history_


def test_history_forgets_old_weights(monkeypatch):
    monkeypatch.setattr(online, "_HISTORY_BYTES", 2 * 3 * 8)
    X, y, _ = noisy()
    model = OnlineSVC(max_iter=5).fit(X, y).partial_fit(X, y)
    assert [coef is None for coef in model.history_["coef"]] == [True] * 3 + [False] * 3


def test_weights():
    X, _, signal = noisy(3000)
    y = signal > 1.7
    balanced = OnlineSVC(class_weight="balanced", random_state=0).fit(X, y)
    assert recall_score(y, balanced.predict(X)) > 0.85
    kept = np.arange(3000) % 2 == 0
    dropped = OnlineSVC(random_state=0).fit(X[kept], y[kept])
    assert_array_equal(OnlineSVC(random_state=0).fit(X, y, kept).coef_, dropped.coef_)


def test_a_stored_stream_goes_on_and_a_failed_batch_changes_nothing():
    X, y, _ = noisy()
    model = OnlineSVC(random_state=0).partial_fit(X, y, classes=[0, 1])
    twin = pickle.loads(pickle.dumps(model))
    for rows, labels, cause in [
        (X, y + 1, "label 2"),
        (X * 1e200, y, "overflow"),
        (X[:, :2], y, "features"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(rows, labels)
    assert_array_equal(model.partial_fit(X, y).coef_, twin.partial_fit(X, y).coef_)
    assert model.history_["objective"] == twin.history_["objective"]


def test_partial_fit_names_what_it_needs():
    X, y, _ = noisy()
    with pytest.raises(ValueError, match="needs classes="):
        OnlineSVC().partial_fit(X, y)
    with pytest.raises(ValueError, match="all the samples at once"):
        OnlineSVC(class_weight="balanced").partial_fit(X, y, classes=[0, 1])


def test_max_time():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        assert OnlineSVC(max_time=1e-6).fit(*noisy()[:2]).n_iter_ == 1
