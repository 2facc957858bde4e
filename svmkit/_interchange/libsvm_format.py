"""The vocabulary of LIBSVM's model files, as `svm_save_model` in its svm.cpp writes them."""

from svmkit._estimators.one_class import OneClassSVM
from svmkit._estimators.svc import SVC, NuSVC
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._estimators.svr import SVR, NuSVR

ESTIMATORS: dict[str, type[SupportVectorEstimator]] = {
    "c_svc": SVC,
    "nu_svc": NuSVC,
    "one_class": OneClassSVM,
    "epsilon_svr": SVR,
    "nu_svr": NuSVR,
}
#: Our name for each kernel_type, and the parameters that a file gives for it.
KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
#: What `svm-train -b 1` adds to a model without classes: its key, its size, and our attribute for
#: it.
NOISE_MODELS = {
    "one_class": ("prob_density_marks", 10, "prob_density_marks_"),
    "epsilon_svr": ("probA", 1, "laplace_scale_"),
    "nu_svr": ("probA", 1, "laplace_scale_"),
}
INTEGER_BITS = 32
