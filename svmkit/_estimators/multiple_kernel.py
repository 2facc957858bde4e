"""MultipleKernelSVC and MultipleKernelSVR."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from svmkit import _validation as rules
from svmkit._data.layout import densified_if_cheap
from svmkit._estimators.classifier import SCHEME_RULES, Classifier
from svmkit._estimators.inputs import training_data
from svmkit._estimators.regressor import Regressor
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._fit.formulations import Boxed, CSvc, EpsilonSvr
from svmkit._fit.multiple_kernels import MultipleKernels, weighted_sum
from svmkit._fit.progress import Progress
from svmkit._fit.svm import as_fit
from svmkit._plan.dual import Settings
from svmkit._public import public
from svmkit._typing import ClassWeight, Collection, Floats, SchemeName, Seed, Vector
from svmkit.kernels import RBF, Kernel, Laplacian
from svmkit.kernels._algebra import KernelInput


def _are_kernels(kernels: object) -> bool:
    entries = kernels if isinstance(kernels, list | tuple) else ()
    return len(entries) > 0 and all(isinstance(kernel, Kernel) for kernel in entries)


class MultipleKernelEstimator(SupportVectorEstimator):
    _rules: ClassVar = {
        **SupportVectorEstimator._rules,
        "kernels": rules.Rule(_are_kernels, "a list of objects from svmkit.kernels") | rules.NONE,
        "norm": rules.number(lambda norm: norm >= 1, "a number of at least 1"),
        "C": rules.POSITIVE,
        "max_iter": rules.integer(1),
    }
    kernel_weights_: Floats

    def _formulation(self) -> Boxed:
        raise NotImplementedError

    def _settings(self) -> Settings:
        return super()._settings()._replace(max_steps=-1)

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        given = self.kernels or [RBF("scale"), Laplacian()]
        reader = weighted_sum(given, np.ones(len(given)))
        X, y, weights = training_data(self, reader, X, y, sample_weight)
        problems = self._problems(y, weights)
        weights = weights * (problems.weights > 0)
        kernels = []
        parts = []
        quickest = X if reader._reads_objects else densified_if_cheap(X)
        for index, own in enumerate(given):
            data = KernelInput(quickest, getattr(self, "feature_names_in_", None), weights)
            kernel = own._resolved(data)
            if not kernel._is_semidefinite:
                raise ValueError(
                    f"kernels[{index}] is {own!r}, which is not positive semidefinite, so its "
                    "weight has no optimum. Leave it out."
                )
            kernels.append(kernel)
            sources = kernel._as_part(quickest, problems.samples)
            parts.append(sources.training_gram(problems.samples, progress.workers))
        settings = self._settings()
        fits = MultipleKernels(kernels, parts, X, self._formulation(), problems, settings, progress)
        start = self._first_weights(len(kernels)), self._earlier_coef(problems)
        learned = fits.learn(float(self.norm), self.max_iter, *start)
        self._publish(*as_fit(learned.matrix, problems, learned.duals))
        self.kernel_weights_ = learned.weights
        self.dual_gap_ = learned.gap
        self.n_iter_ = learned.n_fits
        gap = f"duality gap {learned.gap:.1e}"
        progress.say(f"done: {gap}, {learned.n_fits} fits")
        return self._convergence_warning(learned.duals.report.status, gap)

    def _first_weights(self, n_kernels: int) -> Floats:
        weights = np.ones(n_kernels)
        if self.warm_start and np.shape(getattr(self, "kernel_weights_", ())) == (n_kernels,):
            weights = np.asarray(self.kernel_weights_, float)
            self._require_agreement(weights.min() >= 0 and 0 < weights.max() < np.inf)
        weights = weights / weights.max()
        return weights / np.linalg.norm(weights, self.norm)


@public()
class MultipleKernelSVC(Classifier, MultipleKernelEstimator):
    """``SVC`` on a weighted sum of kernels, whose weights it learns.

    It minimises ``SVC``'s objective over the kernel weights too.

    Parameters
    ----------
    kernels : list of Kernel, default=None
        Objects from ``svmkit.kernels``, which must be positive semidefinite. Their weights are
        comparable only if their values are of similar size. None is ``RBF("scale")`` and
        ``Laplacian()``.
    norm : float, default=2
        The p, at least 1, for which the lp norm of the weights is 1. With 1, useless kernels get a
        weight of zero. A larger p spreads the weight, and ``np.inf`` is the plain sum.
    C : float, default=1.0
        The cost of a margin violation. It must be finite.
    tol : float, default=1e-3
        The largest duality gap, as a share of the objective; and the largest KKT violation of the
        SVM on the learned kernel.
    max_iter : int, default=200
        The most kernel weights to try. Each is an SVM fit from the best earlier one.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        The most megabytes of kernel values to keep, for the whole fit. A fit takes only what it
        fills, and none if values are faster to recompute, as with few features.
    warm_start : bool, default=False
        Start from the last fit's kernel weights and coefficients. The optimum is the same.
    class_weight : dict or "balanced", default=None
        A factor on the sample weights of each class. "balanced" gives every class the same
        total weight. With an indicator matrix, the classes are each label's 0 and 1.
    probability : bool, default=False
        Calibrate probabilities by Platt scaling on five stratified folds. ``predict`` then returns
        the class with the largest probability times class weight.
    multi_class : {"ovo", "ovr", "dag", "ovo_margin"}, default="ovo"
        "ovo" trains a binary model for each pair of classes and counts votes. "ovo_margin" sums
        their margins instead, and "dag" eliminates one class per binary model. "ovr" trains each
        class against the rest. An indicator matrix always gets a binary model for each label.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether ``decision_function`` has a column per class or per pair of classes.
    break_ties : bool, default=False
        Break ties in the "ovo" votes by the summed margins, not in favour of the first class.
    random_state : int or RandomState, default=None
        Assigns samples to folds when ``probability=True``. Nothing else is random.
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
    kernel_weights_ : ndarray of shape (n_kernels,)
        The weight of each kernel. All binary models share them.
    dual_gap_ : float
        A bound on how far the sum of the binary models' objectives is above its minimum. It is
        infinite if ``max_time`` left no time to compute it.
    classes_ : ndarray of shape (n_classes,)
        The class labels; for an indicator matrix, the numbers of its columns.
    class_weight_ : ndarray of shape (n_classes,) or (n_labels, 2)
        The factor on each class's weights.
    support_ : ndarray of shape (n_SV,)
        The indices of the training samples that are support vectors; for a classifier, by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Those samples. Empty unless the kernel reads samples of numbers.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors. Several labels or targets share theirs.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_coef_rows, n_SV)
        Their coefficients. Pairs of classes are packed into n_classes - 1 rows, as in
        scikit-learn; otherwise there is a row per binary model.
    intercept_ : ndarray of shape (n_models,)
        Each binary model's constant term.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int
        The number of kernel weights that were tried.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import MultipleKernelSVC
    >>> from svmkit.kernels import RBF
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = MultipleKernelSVC([RBF(columns=[0]), RBF(columns=[1])], norm=1)
    >>> model.fit(X, abs(X[:, 0]) > 1).kernel_weights_.round(1).tolist()
    [1.0, 0.0]
    """

    _rules: ClassVar = {**MultipleKernelEstimator._rules, **SCHEME_RULES}

    def __init__(
        self,
        kernels: Sequence[Kernel] | None = None,
        norm: float = 2,
        *,
        C: float = 1.0,
        tol: float = 0.001,
        max_iter: int = 200,
        shrinking: bool = True,
        cache_size: float = 1000,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        probability: bool = False,
        multi_class: SchemeName = "ovo",
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernels = kernels
        self.norm = norm
        self.C = C
        self.tol = tol
        self.max_iter = max_iter
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.probability = probability
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulation(self) -> Boxed:
        return CSvc(float(self.C))


@public()
class MultipleKernelSVR(Regressor, MultipleKernelEstimator):
    """``SVR`` on a weighted sum of kernels, whose weights it learns.

    It minimises ``SVR``'s objective over the kernel weights too.

    Parameters
    ----------
    kernels : list of Kernel, default=None
        Objects from ``svmkit.kernels``, which must be positive semidefinite. Their weights are
        comparable only if their values are of similar size. None is ``RBF("scale")`` and
        ``Laplacian()``.
    norm : float, default=2
        The p, at least 1, for which the lp norm of the weights is 1. With 1, useless kernels get a
        weight of zero. A larger p spreads the weight, and ``np.inf`` is the plain sum.
    C : float, default=1.0
        The cost of an error beyond ``epsilon``. It must be finite.
    epsilon : float, default=0.1
        Errors up to this size cost nothing.
    tol : float, default=1e-3
        The largest duality gap, as a share of the objective; and the largest KKT violation of the
        SVM on the learned kernel.
    max_iter : int, default=200
        The most kernel weights to try. Each is an SVM fit from the best earlier one.
    shrinking : bool, default=True
        Whether to set aside the samples that are far from the margin. It changes only the speed.
    cache_size : float, default=1000
        The most megabytes of kernel values to keep, for the whole fit. A fit takes only what it
        fills, and none if values are faster to recompute, as with few features.
    warm_start : bool, default=False
        Start from the last fit's kernel weights and coefficients. The optimum is the same.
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
    kernel_weights_ : ndarray of shape (n_kernels,)
        The weight of each kernel. All binary models share them.
    dual_gap_ : float
        A bound on how far the sum of the binary models' objectives is above its minimum. It is
        infinite if ``max_time`` left no time to compute it.
    support_ : ndarray of shape (n_SV,)
        The indices of the training samples that are support vectors; for a classifier, by class.
    support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
        Those samples. Empty unless the kernel reads samples of numbers.
    n_support_ : ndarray of shape (n_classes,) or (1,)
        The number of support vectors. Several labels or targets share theirs.
    dual_coef_ : {ndarray, sparse matrix} of shape (n_coef_rows, n_SV)
        Their coefficients. Pairs of classes are packed into n_classes - 1 rows, as in
        scikit-learn; otherwise there is a row per binary model.
    intercept_ : ndarray of shape (n_models,)
        The constant term of each target's model.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int
        The number of kernel weights that were tried.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import MultipleKernelSVR
    >>> from svmkit.kernels import RBF
    >>> X = np.random.default_rng(0).normal(size=(200, 2))
    >>> model = MultipleKernelSVR([RBF(columns=[0]), RBF(columns=[1])], norm=1)
    >>> model.fit(X, np.sin(2 * X[:, 0])).kernel_weights_.round(1).tolist()
    [1.0, 0.0]
    """

    def __init__(
        self,
        kernels: Sequence[Kernel] | None = None,
        norm: float = 2,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        tol: float = 0.001,
        max_iter: int = 200,
        shrinking: bool = True,
        cache_size: float = 1000,
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.kernels = kernels
        self.norm = norm
        self.C = C
        self.epsilon = epsilon
        self.tol = tol
        self.max_iter = max_iter
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.warm_start = warm_start
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulation(self) -> Boxed:
        return EpsilonSvr(float(self.C), float(self.epsilon))
