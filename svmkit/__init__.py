"""Fast, exact support vector machines as scikit-learn estimators."""

from svmkit._estimators.classifiers import SVC, NuSVC
from svmkit._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from svmkit._estimators.online import OnlineSVC
from svmkit._estimators.single_machine import SVR, NuSVR, OneClassSVM

__all__ = [
    "SVC",
    "SVR",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OnlineSVC",
    "l1_min_c",
]
__version__ = "0.1.0"
