"""scikit-learn's callbacks and metadata routing, whose interfaces differ between its versions."""

import numpy as np
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_array_equal
from sklearn.callback import FitCallback, ProgressBar, ScoringMonitor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from truth import noisy

import svmkit
from svmkit import SVC

NAMES = [name for name in svmkit.__all__ if hasattr(getattr(svmkit, name), "fit")]


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("weights", [None, np.arange(60) % 3 + 1], ids=["even", "weighted"])
def test_routing_does_not_change_a_fit(name, weights):
    X, y, _ = noisy(60)
    model = getattr(svmkit, name)()
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    # A search's scorer would have to ask for the weights.
    given = {} if name.endswith("CV") else {"sample_weight": weights}
    expected = model.fit(X, y, **given).predict(X)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(model.fit(X, y, **given).predict(X), expected)


def test_weights_are_routed_as_to_scikit_learns_models():
    X, y, _ = noisy(90)

    def scores(model):
        params = {"sample_weight": np.arange(90) % 3 + 1}
        try:
            return cross_val_score(model, X, y, params=params, error_score="raise").tolist()
        except ValueError as error:  # before 1.10, a model has to ask for them
            return type(error)

    with sklearn.config_context(enable_metadata_routing=True):
        assert scores(SVC(gamma=1, tol=1e-8)) == scores(sklearn.svm.SVC(gamma=1, tol=1e-8))


def test_a_warning_names_the_callers_line():
    with pytest.warns(ConvergenceWarning) as caught:
        SVC(max_iter=1).fit(*noisy(100)[:2])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("weights", [None, np.arange(500) % 7], ids=["even", "weighted"])
def test_scikit_learns_callbacks(capsys, routing, weights):
    X, y, _ = noisy(500, classes=3)
    scorer = get_scorer("accuracy")
    if routing:
        scorer.set_score_request(sample_weight=True)
    is_split = hasattr(ScoringMonitor, "get_metadata_routing")  # 1.10 has training and validation
    monitor = ScoringMonitor(**{"scoring_train" if is_split else "scoring": {"accuracy": scorer}})
    model = SVC().set_callbacks(ProgressBar(), monitor).fit(X, y, weights)
    assert "100%" in capsys.readouterr().out
    logs = monitor.get_logs()
    scores = [entry["accuracy"] for entry in (logs.train_scores if is_split else logs.data)]
    assert model.score(X, y, weights) in scores


def test_a_pipeline_passes_on_its_progress_bar(capsys, routing):
    make_pipeline(SVC()).set_callbacks(ProgressBar()).fit(*noisy(100)[:2])
    assert "SVC" in capsys.readouterr().out


def test_a_callback_can_stop_the_fit():
    class Stop(FitCallback):
        def on_fit_task_end(self, estimator, context):
            return True

    X, y, _ = noisy(40_000, classes=8)
    with pytest.warns(ConvergenceWarning, match="callback"):
        SVC(C=100).set_callbacks(Stop()).fit(X, y)
