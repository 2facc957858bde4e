"""Many fits on the same samples, beside scikit-learn on all cores."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from measure import best_seconds, print_header, print_row
from sklearn import model_selection as theirs
from sklearn import svm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from workloads import documents, tabular

import svmkit
from svmkit import model_selection as ours


def compare(job: str, data: str, own: Callable[[], Any], peer: Callable[[], Any]) -> None:
    seconds = best_seconds(own, 3)
    peer_seconds = best_seconds(peer, 3)
    difference = float(np.abs(own() - peer()).max())
    print_row([job, data, seconds, f"{peer_seconds / seconds:.0f}x", f"{difference:.0e}"])


def wide() -> None:
    """scikit-learn gets a precomputed X @ X.T, as an expert would give it, and pays for that."""
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    X = rng.normal(size=(300, 30_000)) + 0.05 * y[:, None] * rng.normal(size=30_000)
    plain = svmkit.SVC(kernel="linear")
    expert = svm.SVC(kernel="precomputed")
    Cs = np.logspace(-6, -2, 5)
    compare(
        "nested search over 5 values of `C`",
        "300 x 30,000",
        lambda: ours.cross_val_score(svmkit.SVCCV(kernel="linear", Cs=Cs), X, y).mean(),
        lambda: theirs.cross_val_score(theirs.GridSearchCV(expert, {"C": Cs}), X @ X.T, y).mean(),
    )
    options = {"n_permutations": 200}
    compare(
        "200 permutations",
        "300 x 30,000",
        lambda: ours.permutation_test_score(plain, X, y, **options)[1],
        lambda: theirs.permutation_test_score(expert, X @ X.T, y, n_jobs=-1, **options)[1],
    )


def leave_one_out() -> None:
    X, y = tabular(1000, 50)
    options = {"cv": theirs.LeaveOneOut(), "method": "decision_function", "n_jobs": -1}
    for gamma in 0.02, "scale":
        compare(
            f"leave one out, `gamma={gamma!r}`",
            "1,000 x 50",
            lambda g=gamma: ours.cross_val_predict(svmkit.SVC(gamma=g), X, y, **options),
            lambda g=gamma: theirs.cross_val_predict(svm.SVC(gamma=g), X, y, **options),
        )


def linear_path() -> None:
    X, y = documents(10_000, 10)
    Cs = np.logspace(-2, 2, 9)
    compare(
        "`LinearSVCCV`, 9 values of `C`",
        "10,000 texts, 10 classes",
        lambda: svmkit.LinearSVCCV(Cs=Cs).fit(X, y).best_score_,
        lambda: theirs.GridSearchCV(svm.LinearSVC(), {"C": Cs}, n_jobs=-1).fit(X, y).best_score_,
    )


def several_outputs() -> None:
    X = tabular(3000, 200)[0]
    Y = np.tanh(X @ np.random.default_rng(0).normal(size=(200, 20)) / 14)
    labels = (Y > 0.7).astype(int)
    compare(
        "`SVC`, 20 labels",
        "3,000 x 200",
        lambda: svmkit.SVC().fit(X, labels).decision_function(X[:100]),
        lambda: OneVsRestClassifier(svm.SVC(), n_jobs=-1).fit(X, labels).decision_function(X[:100]),
    )
    compare(
        "`SVR`, 20 targets",
        "3,000 x 200",
        lambda: svmkit.SVR().fit(X, Y).predict(X[:100]),
        lambda: MultiOutputRegressor(svm.SVR(), n_jobs=-1).fit(X, Y).predict(X[:100]),
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header("job", "data", "seconds", "lead", "largest difference")
    for table in wide, leave_one_out, linear_path, several_outputs:
        table()
