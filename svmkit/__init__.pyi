from svmkit._diagnosis.findings import Finding as Finding
from svmkit._diagnosis.report import Diagnosis as Diagnosis
from svmkit._diagnosis.report import diagnose as diagnose
from svmkit._estimators.approximate import ApproximateSVC as ApproximateSVC
from svmkit._estimators.approximate import ApproximateSVR as ApproximateSVR
from svmkit._estimators.linear import LinearSVC as LinearSVC
from svmkit._estimators.linear import LinearSVR as LinearSVR
from svmkit._estimators.linear import l1_min_c as l1_min_c
from svmkit._estimators.linear_search import LinearSVCCV as LinearSVCCV
from svmkit._estimators.linear_search import LinearSVRCV as LinearSVRCV
from svmkit._estimators.one_class import OneClassSVM as OneClassSVM
from svmkit._estimators.online import OnlineSVC as OnlineSVC
from svmkit._estimators.relevance import RVC as RVC
from svmkit._estimators.relevance import RVR as RVR
from svmkit._estimators.ridge import KernelRidge as KernelRidge
from svmkit._estimators.search import SVCCV as SVCCV
from svmkit._estimators.search import SVRCV as SVRCV
from svmkit._estimators.svc import SVC as SVC
from svmkit._estimators.svc import NuSVC as NuSVC
from svmkit._estimators.svr import SVR as SVR
from svmkit._estimators.svr import NuSVR as NuSVR
from svmkit._interchange.libsvm_reader import load_libsvm_model as load_libsvm_model
from svmkit._interchange.libsvm_writer import save_libsvm_model as save_libsvm_model
from svmkit._interchange.scikit_learn import from_sklearn as from_sklearn
from svmkit._versions import show_versions as show_versions

__version__: str
