"""OneClassSVM."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from svmkit import _validation as rules
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._fit.driver import Report
from svmkit._fit.false_alarms import check_enough_samples, held_out_threshold
from svmkit._fit.formulations import Formulation, OneClass
from svmkit._fit.problems import Problems, Targets
from svmkit._fit.progress import Progress
from svmkit._fit.svm import Duals, KernelMatrix
from svmkit._model.model import Model
from svmkit._model.schemes import Scheme
from svmkit._monitor import Status
from svmkit._public import public
from svmkit._typing import Collection, Device, Floats, Gamma, Indices, Vector
from svmkit.kernels._naming import KernelLike


@public()
class OneClassSVM(OutlierMixin, SupportVectorEstimator):
    """Outlier detection by a boundary around most of the training samples.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is flagged, and at least this share is on
        support vectors. Far more of the new samples may be flagged.
    false_alarm_rate : float, default=None
        The share of new, normal samples to flag. The threshold is then set from the scores of
        held-out samples, which takes ten further fits, and ``nu`` only shapes the scores.
    kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
        An object from ``svmkit.kernels`` has its own ``gamma``, ``degree`` and ``coef0``. A
        callable takes two collections of samples and returns their kernel matrix. It is asked for
        blocks as they are needed, from one thread at a time.
    degree : int, default=3
        Degree of the "poly" kernel.
    gamma : {"scale", "auto"} or float, default="scale"
        Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
        ``1 / (n_features * X.var())``, with samples counted by their sample weight; "auto" is
        ``1 / n_features``.
    coef0 : float, default=0.0
        Constant term of the "poly" and "sigmoid" kernels.
    tol : float, default=1e-3
        The largest KKT violation that the returned model may have, measured in float64.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        The most megabytes of kernel values to keep, for the whole fit. A fit takes only what it
        fills, and none if values are faster to recompute, as with few features.
    max_iter : int, default=-1
        The most solver steps for each binary problem; -1 is no limit.
    warm_start : bool, default=False
        Start from the last fit, which saves time after a change of ``C`` or ``tol``, or after
        samples were appended. On other data it is slower, and the result is the same.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    device : {"cpu", "cuda"}, default="cpu"
        Where the fit computes kernel values. "cuda" is an NVIDIA GPU, through CuPy; it takes dense
        input, as NumPy or CuPy arrays, and the built-in kernels of vectors. The model is the same,
        and always predicts on the CPU.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The indices of the training samples that are support vectors; for a classifier, by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Those samples. Empty unless the kernel reads samples of numbers.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_coef_rows, n_SV)
        Their coefficients. Pairs of classes are packed into n_classes - 1 rows, as in
        scikit-learn; otherwise there is a row per binary model.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int, or for a classifier ndarray of shape (n_models,)
        Solver steps.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``.
    gamma_ : float
        The number that ``gamma`` became; only with a kernel that has one.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from svmkit import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0.0], [0.1], [0.2], [0.3]]).predict([[0.1], [5]]).tolist()
    [1, -1]
    """

    _takes_several_outputs = False
    _rules: ClassVar = {
        **SupportVectorEstimator._rules,
        "false_alarm_rate": rules.SHARE | rules.NONE,
    }
    _threshold_shift = 0.0  # what `false_alarm_rate` has added to the SVM's own intercept

    def __init__(
        self,
        *,
        nu: float = 0.5,
        false_alarm_rate: float | None = None,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        warm_start: bool = False,
        max_time: float | None = None,
        device: Device = "cpu",
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.nu = nu
        self.false_alarm_rate = false_alarm_rate
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.max_time = max_time
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulation(self) -> Formulation:
        return OneClass(float(self.nu))

    def _problems(self, y: np.ndarray, sample_weight: Floats) -> Targets:
        return Targets(np.zeros(len(sample_weight)), sample_weight)

    def _solve(self, matrix: KernelMatrix, problems: Problems, progress: Progress) -> Duals:
        assert isinstance(problems, Targets)
        rate = self.false_alarm_rate
        if rate:
            check_enough_samples(rate, len(problems.samples))
        duals = super()._solve(matrix, problems, progress)
        self.__dict__.pop("_threshold_shift", None)
        if rate and duals.report.status[0] != Status.NO_DIRECTION:
            fit = matrix, self._formulation(), problems, self._settings(), progress
            if (threshold := held_out_threshold(rate, *fit, duals)) is not None:
                self._threshold_shift = float(-threshold - duals.intercept[0])
                duals.intercept[0] = -threshold
        return duals

    def _publish(self, model: Model, report: Report) -> None:
        super()._publish(model, report)
        self.offset_ = -self.intercept_

    def fit(
        self, X: Collection, y: Vector | None = None, sample_weight: Vector | None = None
    ) -> Self:
        """Fit the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The training samples. For ``kernel="precomputed"``, their kernel matrix.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of k equals k copies of the sample, and a weight of zero leaves it out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._run_fit(X, y, sample_weight)
        return self

    def decision_function(self, X: Collection) -> Floats:
        """Return each sample's margin, which is positive inside the boundary.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The margins.
        """
        return self._margins(X, self._model())

    def score_samples(self, X: Collection) -> Floats:
        """Return ``decision_function(X) + offset_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The lower, the more abnormal.
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Collection) -> Indices:
        """Return 1 for each sample inside the boundary, and -1 for each outlier.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        with self._predictor(X, self._model()) as predictor:
            return 2 * predictor.labels(Scheme("ovo", np.ones(2, bool))) - 1
