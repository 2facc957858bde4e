"""SVC and NuSVC."""

from typing import ClassVar, Literal

from svmkit._estimators.classifier import SCHEME_RULES, Classifier
from svmkit._estimators.svm_base import SupportVectorEstimator
from svmkit._fit.formulations import CSvc, Formulation, NuSvc
from svmkit._public import public
from svmkit._typing import ClassWeight, Device, Gamma, SchemeName, Seed
from svmkit.kernels._naming import KernelLike

_RULES = {**SupportVectorEstimator._rules, **SCHEME_RULES}


@public()
class SVC(Classifier, SupportVectorEstimator):
    """C-support vector classification.

    Each binary model minimises ``|w|^2 / 2 + C * sum(weight * max(0, 1 - y * f(x)))``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a margin violation. ``np.inf`` is the hard margin.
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
    classes_ : ndarray of shape (n_classes,)
        The class labels; for an indicator matrix, the numbers of its columns.
    class_weight_ : ndarray of shape (n_classes,) or (n_labels, 2)
        The factor on each class's weights.
    probA_, probB_ : ndarray of shape (n_models,)
        Each binary model's sigmoid, with LIBSVM's signs; empty unless ``probability=True``.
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
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int or ndarray of shape (n_models,)
        Solver steps; an array for a classifier, and for several targets.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    gamma_ : float
        The number that ``gamma`` became; only with a kernel that has one.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from svmkit import SVC
    >>> SVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = _RULES

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        probability: bool | Literal["deprecated"] = False,
        multi_class: SchemeName = "ovo",
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        max_time: float | None = None,
        device: Device = "cpu",
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.probability = probability
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulation(self) -> Formulation:
        return CSvc(float(self.C))


@public()
class NuSVC(Classifier, SupportVectorEstimator):
    """Nu-support vector classification.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of a binary model's weight violates the margin, and at least this share
        is on support vectors. It can be at most twice the smaller class's share.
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
    classes_ : ndarray of shape (n_classes,)
        The class labels; for an indicator matrix, the numbers of its columns.
    class_weight_ : ndarray of shape (n_classes,) or (n_labels, 2)
        The factor on each class's weights.
    probA_, probB_ : ndarray of shape (n_models,)
        Each binary model's sigmoid, with LIBSVM's signs; empty unless ``probability=True``.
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
    coef_ : {ndarray, sparse matrix} of shape (n_models, n_features)
        Each binary model's feature weights; only with the linear kernel.
    kkt_gap_ : ndarray of shape (n_models,)
        Each binary model's largest KKT violation (LIBSVM's m - M), in float64.
    dual_objective_ : ndarray of shape (n_models,)
        The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
    n_iter_ : int or ndarray of shape (n_models,)
        Solver steps; an array for a classifier, and for several targets.
    fit_status_ : int
        0 if the fit converged, and 1 if it warned that it did not.
    shape_fit_ : tuple of int
        The shape of the training data.
    gamma_ : float
        The number that ``gamma`` became; only with a kernel that has one.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> from svmkit import NuSVC
    >>> NuSVC().fit([[0, 0], [1, 1]], ["no", "yes"]).predict([[2, 2]]).tolist()
    ['yes']
    """

    _rules: ClassVar = _RULES

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: KernelLike = "rbf",
        degree: int = 3,
        gamma: Gamma = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        shrinking: bool = True,
        cache_size: float = 1000,
        max_iter: int = -1,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        probability: bool | Literal["deprecated"] = False,
        multi_class: SchemeName = "ovo",
        decision_function_shape: Literal["ovr", "ovo"] = "ovr",
        break_ties: bool = False,
        random_state: Seed = None,
        max_time: float | None = None,
        device: Device = "cpu",
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.nu = nu
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.probability = probability
        self.multi_class = multi_class
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.max_time = max_time
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _formulation(self) -> Formulation:
        return NuSvc(float(self.nu))
