"""Fast, exact support vector machines as scikit-learn estimators."""

from svmkit._estimators.classifiers import SVC, NuSVC
from svmkit._estimators.single_machine import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
__version__ = "0.1.0"
