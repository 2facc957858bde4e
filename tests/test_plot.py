import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from truth import ESTIMATORS, data_for, noisy
from wrapped import WRAPPED

import svmkit
from svmkit import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVR, OnlineSVC
from svmkit.plot import KernelDisplay, MarginDisplay, SearchDisplay


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def legend(display):
    display.figure_.canvas.draw()
    return [text.get_text() for text in display.ax_.get_legend().get_texts()]


def test_boundary_margins_and_support_vectors_in_the_users_units():
    X, y, _ = noisy(80, 2)
    X *= [1, 100]
    model, ax = make_pipeline(StandardScaler(), SVC()).fit(X, y), plt.gca()
    assert MarginDisplay.from_estimator(model, X, y, ax=ax).ax_ is ax
    (contours,) = (artist for artist in ax.collections if isinstance(artist, ContourSet))
    for level, path in zip((-1, 0, 1), contours.get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=1e-2)
    assert_array_equal(ax.collections[-1].get_offsets(), X[np.sort(model[-1].support_)])
    assert "support vector" not in legend(MarginDisplay.from_estimator(model, X[::-1], y[::-1]))


@pytest.mark.parametrize("estimator", [*ESTIMATORS, LinearSVC, LinearSVR, OnlineSVC])
@pytest.mark.parametrize(("d", "classes"), [(1, 2), (2, 3), (4, 2), (4, 3)])
@pytest.mark.filterwarnings("ignore:.*larger nu")
def test_every_estimator_and_shape_is_drawn(estimator, d, classes):
    X, labels, signal = noisy(60, d, classes)
    y = signal if estimator in (SVR, NuSVR, LinearSVR) else labels
    display = MarginDisplay.from_estimator(estimator().fit(X, y), X, y, grid_resolution=20)
    assert ("rows" if y is signal or estimator is ESTIMATORS[-1] else "1") in legend(display)


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("model", WRAPPED, ids=lambda model: type(model).__name__)
def test_wrappers_and_test_rows_are_drawn(model, d):
    X, labels, signal = noisy(60, d, 2 if d == 2 or hasattr(model, "response_method") else 3)
    y = labels if is_classifier(model) else signal
    y = np.c_[y, y[::-1]] if "MultiOutput" in type(model).__name__ else y
    model = clone(model).fit(X, y)
    options = {"X_test": X[:9] + 0.1, "y_test": y[:9], "grid_resolution": 10}
    assert "test rows" in legend(MarginDisplay.from_estimator(model, X, y, **options))
    assert KernelDisplay.from_estimator(model, X, y).matrix.shape == (60, 60)


def test_a_rare_class_has_the_same_area():
    X, y, _ = noisy(500, classes=50)
    ax = MarginDisplay.from_estimator(SVC().fit(X, y == 0), X, y == 0).ax_
    corners = [patch.get_xy().T for patch in ax.patches]
    assert_allclose(*(np.trapezoid(heights, places) for places, heights in corners))


def test_a_search_map_has_no_holes_and_one_over_c_is_a_curve():
    X, y, _ = noisy(60)
    display = SearchDisplay.from_estimator(SVCCV(cv=2).fit(X, y))
    assert np.isnan(display.scores).any()
    assert np.isfinite(display.image_.get_array().data).all()
    search = svmkit.LinearSVCCV(Cs=[10, 0.1, 1], scoring=["accuracy", "f1"], refit="one_se")
    line = SearchDisplay.from_estimator(make_pipeline(search).fit(X, y)).line_
    assert_allclose(
        line.get_data(), [[0.1, 1, 10], search.cv_results_["mean_test_accuracy"][[1, 2, 0]]]
    )
    ridge = svmkit.KernelRidgeCV().fit(X, y)
    display = SearchDisplay.from_estimator(ridge)
    assert (display.Cs[display.best[0]], display.gammas[display.best[1]]) == (
        ridge.alpha_,
        ridge.gamma_,
    )


def test_the_tube_has_the_width_of_epsilon():
    X, y = data_for(SVR, 80, 1)
    model = SVR(epsilon=0.3).fit(X, y)
    x, edge = MarginDisplay.from_estimator(model, X, y).ax_.collections[1].get_paths()[0].vertices.T
    assert_allclose(np.abs(edge - model.predict(x[:, None])), 0.3)


def test_users_text_stays_text():
    X, y, _ = noisy(40, 2)
    frame, labels = pd.DataFrame(X, columns=["$\\oops$", "b"]), np.array(["_hidden", "$5-$\\x"])[y]
    model = SVC().fit(frame, labels)
    assert legend(MarginDisplay.from_estimator(model, frame, labels))[:2] == [
        r"\$5-\$\x",
        "_hidden",
    ]
    KernelDisplay.from_estimator(model, frame, labels).figure_.canvas.draw()


def test_search_heat_map_from_either_search():
    X, y, _ = noisy(90)
    ours = SVCCV(Cs=[10, 1], gammas=[0.1, 1, 0.01]).fit(X, y)
    grid = {"svc__C": [10, 1], "svc__gamma": [0.1, 1, 0.01], "svc__shrinking": [True, False]}
    theirs = GridSearchCV(make_pipeline(SVC()), grid).fit(X, y)
    expected = ours.cv_results_["mean_test_score"].reshape(2, 3)[::-1, [2, 0, 1]]
    for search in (ours, theirs):
        assert_allclose(SearchDisplay.from_estimator(search).image_.get_array(), expected)
    with pytest.raises(ValueError, match="search over C"):
        SearchDisplay.from_estimator(SVC().fit(X, y))


def test_kernel_matrix_is_ordered_by_class():
    X, y, _ = noisy(50, classes=3)
    display = KernelDisplay.from_estimator(SVC(gamma=0.5).fit(X, y), X, y)
    ordered = X[np.argsort(y, kind="stable")]
    assert_allclose(display.image_.get_array(), rbf_kernel(ordered, gamma=0.5), atol=1e-12)
