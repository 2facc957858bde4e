"""Fast, exact support vector machines as scikit-learn estimators."""

from svmkit._diagnosis.report import Diagnosis, Finding, diagnose
from svmkit._estimators.classifiers import SVC, NuSVC
from svmkit._estimators.linear import LinearSVC, LinearSVR, l1_min_c
from svmkit._estimators.online import OnlineSVC
from svmkit._estimators.single_machine import SVR, NuSVR, OneClassSVM
from svmkit._search.estimators import SVCCV, SVRCV

__all__ = [
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Diagnosis",
    "Finding",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "OnlineSVC",
    "diagnose",
    "l1_min_c",
]
__version__ = "0.1.0"
