"""RVC and RVR."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from scipy import linalg

from svmkit import _validation as rules
from svmkit._dense import eigen
from svmkit._estimators.base import Estimator
from svmkit._estimators.classifier import Classifier
from svmkit._estimators.inputs import for_user, make_read_only, training_data
from svmkit._estimators.kernel import (
    KERNEL_RULES,
    checked_expansion,
    fitted_gamma,
    kernel_matrix,
    kernel_of,
    published_vectors,
)
from svmkit._estimators.regressor import Regressor
from svmkit._fit.driver import Report
from svmkit._fit.labels import encode_labels
from svmkit._fit.problems import ClassProblems
from svmkit._fit.progress import Progress
from svmkit._fit.relevance import RelevanceSettings, as_counts, fit_relevance
from svmkit._model.expansion import KernelExpansion
from svmkit._model.model import Model
from svmkit._public import public
from svmkit._threads import Workers
from svmkit._typing import ClassWeight, Collection, Floats, Gamma, Matrix, Vector
from svmkit.kernels._naming import KernelLike


class RelevanceMachine(Estimator):
    _rules: ClassVar = {
        **KERNEL_RULES,
        "max_iter": rules.integer(0),
        "multi_class": rules.one_of("ovo", "ovr"),
    }
    gamma_ = property(fitted_gamma)

    @property
    def coef_(self) -> Matrix:
        """Each binary model's weight for each feature; only with the linear kernel. Read-only."""
        if not (self.__sklearn_is_fitted__() and (function := self._function()).kernel._is_linear):
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = for_user(function.linear_weights(None))
        make_read_only(coef)
        return coef

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        kernel = kernel_of(self)
        X, y, weights = training_data(self, kernel, X, y, sample_weight)
        problems = self._problems(y, as_counts(weights))
        matrix = kernel_matrix(self, kernel, X, weights, progress.workers)
        settings = RelevanceSettings(self.tol, self.max_iter, self.cache_size * 2**20)
        fit, uncertainty = fit_relevance(matrix, problems, settings, progress)
        self._publish(*fit)
        if uncertainty:
            self.noise_std_, self.covariance_ = uncertainty
        size = f"{len(self.relevance_)} relevance vectors"
        return self._convergence_warning(fit.report.status, size)

    def _publish_function(self, function: KernelExpansion, report: Report) -> None:
        assert function.support is not None
        self.relevance_ = function.support.indices
        self.relevance_vectors_ = published_vectors(self, function.basis)
        self.dual_coef_ = function.coef
        self.intercept_ = function.intercept
        self.n_iter_ = int(report.steps.max())

    def _function(self) -> KernelExpansion:
        return checked_expansion(self, self.relevance_vectors_, self.dual_coef_, self.intercept_)


@public()
class RVR(Regressor, RelevanceMachine):
    """Relevance vector regression: a sparse Bayesian kernel model, with error bars and no ``C``.

    Cross-validation within ``fit`` limits the number of vectors and sets the error bars.

    Parameters
    ----------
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
    tol : float, default=1e-2
        A model stops growing when no basis function can raise the log marginal likelihood by more,
        or sooner if cross-validation says so.
    max_iter : int, default=100000
        The most changes of a basis function, for each binary model.
    cache_size : float, default=1000
        Megabytes for the kernel matrix, which takes 8 * n_samples^2 bytes. If it does not fit, each
        round computes it again in blocks.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.

    Attributes
    ----------
    relevance_ : ndarray of shape (n_relevance,)
        The indices of the training samples that are relevance vectors.
    relevance_vectors_ : {ndarray, sparse matrix} of shape (n_relevance, n_features)
        Those samples. For a precomputed kernel, their indices.
    dual_coef_ : ndarray of shape (n_models, n_relevance)
        Their coefficients: the posterior's mean, in ``RVC`` after calibration.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    n_iter_ : int
        The most steps that a binary model took.
    noise_std_ : float
        The standard deviation of what the model cannot explain in a new target, as measured on
        held-out samples.
    covariance_ : ndarray of shape (1 + n_relevance, 1 + n_relevance)
        The posterior covariance of the intercept, and then the coefficients.
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    gamma_ : float
        The number that ``gamma`` became; only with a kernel that has one.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import RVR
    >>> X = np.linspace(-10, 10, 200)[:, None]
    >>> y = np.sinc(X[:, 0] / np.pi) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = RVR(gamma=0.1).fit(X, y)
    >>> len(model.relevance_) < 10, round(model.noise_std_, 1)
    (True, 0.1)
    """

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-2,
        max_iter: int = 100_000,
        cache_size: float = 1000,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def predict(self, X: Collection, return_std: bool = False) -> Floats | tuple[Floats, Floats]:  # type: ignore[override]
        """Return the mean of each sample's predicted target.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.
        return_std : bool, default=False
            Whether to return its standard deviation too.

        Returns
        -------
        mean : ndarray of shape (n_samples,)
            The predictions.
        std : ndarray of shape (n_samples,)
            Only with ``return_std``: the noise and the coefficients' uncertainty together. It does
            not grow far from the data, where the basis functions vanish.
        """
        if not return_std:
            return self._margins(X, self._model())
        self._check_fitted()
        function = self._function()
        # Further models, whose squared margins add up to the variance.
        sizes = np.sqrt(self.covariance_.diagonal())
        with Workers(self.n_jobs) as workers:
            spectrum, axes = eigen.eigh(self.covariance_ / sizes / sizes[:, None], workers)
            root = (axes * np.sqrt(np.maximum(spectrum, 0))).T * sizes
        coef = np.vstack([np.append(function.intercept, function.coef), root])
        model = Model(replace(function, coef=coef[:, 1:], intercept=coef[:, 0]))
        with self._predictor(X, model) as predictor:
            both = predictor.evaluate(lambda z: np.stack([z[0], linalg.norm(z[1:], axis=0)]))
        return both[:, 0].copy(), np.hypot(both[:, 1], self.noise_std_)


@public()
class RVC(Classifier, RelevanceMachine):
    """Relevance vector classification: a sparse Bayesian kernel model, with no ``C``.

    Each binary model's margin is its log-odds. Cross-validation within ``fit`` limits the number
    of vectors, and shrinks log-odds that are too confident.

    Parameters
    ----------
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
    tol : float, default=1e-2
        A model stops growing when no basis function can raise the log marginal likelihood by more,
        or sooner if cross-validation says so.
    max_iter : int, default=100000
        The most changes of a basis function, for each binary model.
    cache_size : float, default=1000
        Megabytes for the kernel matrix, which takes 8 * n_samples^2 bytes. If it does not fit, each
        round computes it again in blocks.
    class_weight : dict or "balanced", default=None
        ``predict`` returns the class with the largest probability times this weight. The
        probabilities do not depend on it. "balanced" gives every class the same total weight.
    multi_class : {"ovo", "ovr"}, default="ovo"
        A binary model for each pair of classes, with coupled probabilities, or one for each class.
    max_time : float, default=None
        Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
        It ends at most a second later.
    n_jobs : int, default=None
        Threads for fit and predict. None uses the cores that this process may use, within
        ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
        The result does not depend on it.
    verbose : bool, default=False
        Print the progress towards ``tol``.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_weight_ : ndarray of shape (n_classes,)
        The factor on each class's weights.
    relevance_ : ndarray of shape (n_relevance,)
        The indices of the training samples that are relevance vectors.
    relevance_vectors_ : {ndarray, sparse matrix} of shape (n_relevance, n_features)
        Those samples. For a precomputed kernel, their indices.
    dual_coef_ : ndarray of shape (n_models, n_relevance)
        Their coefficients: the posterior's mean, in ``RVC`` after calibration.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    n_iter_ : int
        The most steps that a binary model took.
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    gamma_ : float
        The number that ``gamma`` became; only with a kernel that has one.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from svmkit import RVC
    >>> X, y = make_moons(300, noise=0.2, random_state=0)
    >>> model = RVC().fit(X, y)
    >>> len(model.relevance_) < 10, model.score(X, y) > 0.95
    (True, True)
    """

    _has_log_odds = True

    def __init__(
        self,
        *,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-2,
        max_iter: int = 100_000,
        cache_size: float = 1000,
        class_weight: ClassWeight = None,
        multi_class: Literal["ovo", "ovr"] = "ovo",
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.max_iter = max_iter
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.multi_class = multi_class
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _problems(self, y: np.ndarray, sample_weight: Floats) -> ClassProblems:
        # Class weights stay out of the fit, so that the probabilities match the data.
        labels = encode_labels(y, self.class_weight, sample_weight).weighted_by(sample_weight)
        return ClassProblems(labels, self.multi_class)
