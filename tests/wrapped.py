"""The further estimators, and ours inside scikit-learn's wrappers."""

from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.preprocessing import StandardScaler

import svmkit
from svmkit import SVC, SVR, LinearSVC

WRAPPED = [
    svmkit.ApproximateSVC(n_components=20, multi_class="ovo"),
    svmkit.ApproximateSVR(n_components=20, method="fourier"),
    svmkit.KernelRidgeCV([1], ["scale"]),
    svmkit.RVC(),
    svmkit.RVR(),
    svmkit.QuantileSVR(),
    svmkit.MultipleKernelSVC(),
    CalibratedClassifierCV(LinearSVC(), cv=2),
    TunedThresholdClassifierCV(SVC(), cv=2),
    OneVsRestClassifier(SVC()),
    OneVsOneClassifier(SVC()),
    MultiOutputClassifier(SVC()),
    MultiOutputRegressor(svmkit.NuSVR()),
    TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
    ensemble.BaggingClassifier(SVC(), 2, random_state=0),
    ensemble.VotingRegressor([("a", LinearRegression()), ("b", SVR())]),
    ensemble.StackingClassifier([("a", SVC())], LinearSVC(), cv=2),
]
