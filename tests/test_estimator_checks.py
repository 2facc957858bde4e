"""scikit-learn's own checks of the estimator contract."""

import warnings

import pytest
from sklearn.utils.estimator_checks import check_estimator
from truth import ESTIMATORS

from svmkit import (
    RVC,
    RVR,
    SVC,
    SVCCV,
    SVRCV,
    ApproximateSVC,
    ApproximateSVR,
    KernelRidge,
    KernelRidgeCV,
    LinearSVC,
    LinearSVCCV,
    LinearSVR,
    LinearSVRCV,
    MultipleKernelSVC,
    MultipleKernelSVR,
    NuSVC,
    OneClassSVM,
    OnlineSVC,
    QuantileSVR,
)
from svmkit.kernels import RBF, Laplacian, Linear

EQUIVALENCE = "check_sample_weight_equivalence"
CASES = [
    *(
        estimator(kernel=kernel)
        for estimator in ESTIMATORS
        for kernel in ("rbf", "linear", "poly", "sigmoid", "precomputed")
        # The outlier checks do not turn their data into a kernel matrix.
        if (estimator, kernel) != (OneClassSVM, "precomputed")
    ),
    *(SVC(multi_class=scheme) for scheme in ("ovr", "dag", "ovo_margin")),
    *(SVC(multi_class=scheme, probability=True) for scheme in ("ovo", "ovr", "dag", "ovo_margin")),
    NuSVC(nu=0.2),
    NuSVC(probability=True),
    *(
        LinearSVC(penalty, loss)
        for penalty in ("l2", "l1", "elasticnet", "support_features", "relevance_features")
        for loss in ("squared_hinge", "hinge")
    ),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVC(intercept_scaling=float("inf")),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive", penalty="elasticnet", epsilon=0.1),
    LinearSVC(probability=True),
    LinearSVR(penalty="support_features"),
    LinearSVR(penalty="relevance_features"),
    QuantileSVR(quantile=0.6),
    OneClassSVM(false_alarm_rate=0.2),
    MultipleKernelSVC(),
    MultipleKernelSVR(norm=1),
    KernelRidge(fit_intercept=True),
    KernelRidgeCV(),
    OnlineSVC(),
    SVC(kernel=RBF() + 0.5 * Linear() * Laplacian()),
    ApproximateSVC(),
    ApproximateSVC(method="fourier", n_components=100, multi_class="ovo"),
    ApproximateSVR(),
    KernelRidge(),
    KernelRidge(kernel="precomputed"),
    RVC(),
    RVR(),
    SVCCV(Cs=[1, 10], gammas=2),
    SVRCV(Cs=[1, 10], gammas=2, epsilons=1),
    LinearSVCCV(Cs=[1], cv=2),
    LinearSVRCV(Cs=[1], cv=2),
]


def is_excused(model, name, error):
    parameters = model.get_params()
    if isinstance(model, NuSVC) and "infeasible" in str(error):
        return True
    if isinstance(model, OnlineSVC):  # repeated rows are further steps
        return name.startswith(EQUIVALENCE)
    if isinstance(model, KernelRidgeCV) or parameters.get("false_alarm_rate"):
        return name.startswith(EQUIVALENCE)  # a sample is held out with its whole weight
    if parameters.get("probability"):
        # Repeated rows fall into different folds; and the most probable class, which `predict`
        # returns, need not have the largest margin.
        disagree = name == "check_classifiers_train" and "Mismatched elements" in str(error)
        return name.startswith(EQUIVALENCE) or disagree
    # The exact optimum with this kernel scores below the check's bar, in scikit-learn too.
    return parameters.get("kernel") == "sigmoid" and name == "check_regressors_train"


@pytest.mark.parametrize("model", CASES, ids=repr)
def test_check_estimator(model):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        results = check_estimator(model, on_fail=None)
    failed = [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert len(results) > 40
    assert not [failure for failure in failed if not is_excused(model, *failure)]
