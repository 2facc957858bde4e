"""Parts of docstrings that several estimators share."""

import re
from textwrap import indent
from typing import TypeVar

Documented = TypeVar("Documented")

_PARTS = {
    "kernel": """\
kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
    An object from ``svmkit.kernels`` has its own ``gamma``, ``degree`` and ``coef0``. A callable
    takes two collections of samples and returns their kernel matrix. It is asked for blocks as
    they are needed, from one thread at a time.
degree : int, default=3
    Degree of the "poly" kernel.
gamma : {"scale", "auto"} or float, default="scale"
    Coefficient of the "rbf", "poly" and "sigmoid" kernels. "scale" is
    ``1 / (n_features * X.var())``, with rows counted by their sample weight; "auto" is
    ``1 / n_features``.
coef0 : float, default=0.0
    Constant term of the "poly" and "sigmoid" kernels.""",
    "gamma": """\
gamma : float or "scale", default=None
    None is ``1 / n_features``, counting the chosen columns. "scale" divides that by the variance
    of an estimator's training data.""",
    "columns": """\
columns : list of int or str, slice or mask, default=None
    The features that this kernel sees; None is all. Names need a data frame.""",
    "solver": """\
tol : float, default=1e-3
    The largest KKT violation that the returned model may have, measured in float64.
shrinking : bool, default=True
    Whether to set aside the rows that are far from the margin. It changes only the speed.
cache_size : float, default=200
    Megabytes of kernel rows to keep, for the whole fit. Kernels that are faster to recompute
    than to store, as with few features, use none.
max_iter : int, default=-1
    The most solver steps for each binary problem; -1 is no limit.""",
    "warm_start": """\
warm_start : bool, default=False
    Start from the last fit, which saves time after a change of ``C`` or ``tol``, or after rows
    were appended. On other data it is slower, and the result is the same.""",
    "search": """\
gammas : int or array-like, default=None
    The values of ``gamma`` to try. An integer asks for that many from 1/64 to 16 times
    ``gamma="scale"``. None starts from a coarse grid around "scale", extends it while the best
    cell is on its edge, and then refines it. Unused if the kernel has no ``gamma``.
cv : int, splitter or iterable of (train, test), default=5
    As in ``GridSearchCV``. An integer is lowered, with a warning, if the rows are too few.
scoring : str or callable, default=None
    As in ``GridSearchCV``, with one metric. None is the estimator's ``score``.
preprocessor : transformer, default=None
    Fitted on each fold's training rows, and then on all rows as part of the final model.
kernel : {"linear", "poly", "rbf", "sigmoid", "precomputed"}, Kernel or callable, default="rbf"
    The kernel. If an object from ``svmkit.kernels`` has a ``gamma``, that is searched.
degree : int, default=3
    Degree of the "poly" kernel.
coef0 : float, default=0.0
    Constant term of the "poly" and "sigmoid" kernels.
tol : float, default=1e-3
    The largest KKT violation of each fit.
shrinking : bool, default=True
    Whether to set aside the rows that are far from the margin. It changes only the speed.
cache_size : float, default=1000
    Megabytes for the kernel matrices that the fits share. One takes 4 * n_samples^2 bytes; if
    none fits, kernel values are computed as they are needed.
max_iter : int, default=-1
    The most solver steps for each binary problem; -1 is no limit.""",
    "search_attributes": """\
C_ : float
    The best ``C``.
gamma_ : float or str
    The best ``gamma``; None if the kernel has none.
best_params_ : dict
    The best cell. Of equally good cells, it is the first in ``cv_results_``.
best_score_ : float
    Its mean score on the held-out rows.
best_index_ : int
    Its place in ``cv_results_``.
best_estimator_ : estimator
    The model refitted on all rows: a ``Pipeline`` if there is a preprocessor.
cv_results_ : dict of arrays
    Every cell's parameters, times and scores, laid out as in ``GridSearchCV``.
n_splits_ : int
    The number of folds.
n_iter_ : int or ndarray
    The final model's solver steps.""",
    "running": """\
max_time : float, default=None
    Seconds after which the fit returns the model that it has, with a ``ConvergenceWarning``.
    It ends at most a second later.
n_jobs : int, default=None
    Threads for fit and predict. None uses the cores that this process may use, within
    ``OMP_NUM_THREADS``, threadpoolctl's limits and a joblib worker's share; -1 uses all.
    The result does not depend on it.
verbose : bool, default=False
    Print the progress towards ``tol``.""",
    "class_weight": """\
class_weight : dict or "balanced", default=None
    A factor on the sample weights of each class. "balanced" gives every class the same
    total weight.""",
    "classifier": """\
probability : bool, default=False
    Calibrate probabilities by Platt scaling on five stratified folds. ``predict`` then returns
    the class with the largest probability times class weight.
multi_class : {"ovo", "ovr", "dag", "ovo_margin"}, default="ovo"
    "ovo" trains a machine for each pair of classes and counts votes. "ovo_margin" sums their
    margins instead, and "dag" eliminates one class per machine. "ovr" trains each class
    against the rest.
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether ``decision_function`` has a column per class or per pair of classes.
break_ties : bool, default=False
    Break ties in the "ovo" votes by the summed margins, not in favour of the first class.
random_state : int or RandomState, default=None
    Assigns rows to folds when ``probability=True``. Nothing else is random.""",
    "approximation": """\
method : {"nystroem", "fourier"}, default="nystroem"
    "nystroem" expands the model in a sample of the training rows, and takes any kernel.
    "fourier" expands it in random waves, and needs the RBF kernel.
n_components : int, default=500
    The number of those rows or waves. More come closer to the exact machine; time grows with
    their square.
tol : float, default=1e-4
    The largest duality gap of the linear problem, as in ``LinearSVC``.
max_iter : int, default=1000
    The most Newton steps and passes over the data, together, for each machine.
cache_size : float, default=1000
    Megabytes for the rows' features, which take 4 * n_samples * n_components bytes. If they do
    not fit, each pass makes them again in blocks.""",
    "approximation_attributes": """\
components_ : {ndarray, sparse matrix} of shape (n_components, n_features)
    The sampled rows, or the waves' frequencies. For a precomputed kernel, the rows' places.
dual_coef_ : ndarray of shape (n_machines, n_components)
    Each machine's coefficient for each of them.
intercept_ : ndarray of shape (n_machines,)
    Each machine's constant term.""",
    "relevance": """\
tol : float, default=1e-2
    A model stops growing when no basis function can raise the log marginal likelihood by more,
    or sooner if cross-validation says so.
max_iter : int, default=100000
    The most changes of a basis function, for each machine.
cache_size : float, default=1000
    Megabytes for the kernel matrix, which takes 8 * n_samples^2 bytes. If it does not fit, each
    round computes it again in blocks.""",
    "relevance_attributes": """\
relevance_ : ndarray of shape (n_relevance,)
    The rows of the training data that are relevance vectors.
relevance_vectors_ : {ndarray, sparse matrix} of shape (n_relevance, n_features)
    Those rows. For a precomputed kernel, their places.
dual_coef_ : ndarray of shape (n_machines, n_relevance)
    Their coefficients: the posterior's mean, in ``RVC`` after calibration.
intercept_ : ndarray of shape (n_machines,)
    Each machine's constant term.
n_iter_ : int
    The most steps that a machine took.""",
    "cluster": """\
X is a Dask array or data frame. y and the weights, as Dask collections or in memory, come to the
driver.

Parameters
----------
client : distributed.Client, default=None
    The cluster. None is the current client. Clones share it, and pickles leave it out.
**parameters
    Those of the local estimator. ``n_jobs`` is for the driver; a worker uses its own threads.

Attributes
----------
traffic_ : dict
    The fit's "rounds" of questions to the workers, their "bytes", and the "seconds_waited" for
    answers, summed over the driver's threads, beside its "seconds". The other attributes are
    the local estimator's.""",
    "linear": """\
fit_intercept : bool, default=True
    Whether the model has a constant term.
l1_ratio : float, default=0.5
    For "elasticnet", the penalty is ``l1_ratio * sum|w| + (1 - l1_ratio) * |w|^2 / 2``.
tol : float, default=1e-4
    The largest duality gap, as a share of the objective and of what the weights gain over a
    constant model. Wild targets, small features and a small ``C`` do not loosen it.
max_iter : int, default=1000
    The most Newton steps and passes over the data, together, for each machine.
warm_start : bool, default=False
    Start from the last fit's weights, if they suit the data. The optimum is the same.
dual : bool or "auto", default="auto"
    Accepted for scikit-learn's sake. The solver is chosen from the shape of the problem.
random_state : int or RandomState, default=None
    Accepted for scikit-learn's sake. The result is the same on every run.""",
    "linear_attributes": """\
dual_gap_ : ndarray of shape (n_problems,)
    For each problem solved, a bound on how far its objective is above the minimum. It is
    infinite if ``max_time`` left no time to compute it.
n_iter_ : int
    The most iterations that a problem took.""",
    "classes": """\
classes_ : ndarray of shape (n_classes,)
    The class labels.
class_weight_ : ndarray of shape (n_classes,)
    The factor on each class's weights.""",
    "classifier_attributes": """\
probA_, probB_ : ndarray of shape (n_machines,)
    Each machine's sigmoid, with LIBSVM's signs; empty unless ``probability=True``.""",
    "attributes": """\
support_ : ndarray of shape (n_SV,)
    The rows of the training data that are support vectors; for a classifier, by class.
support_vectors_ : {ndarray, sparse matrix} of shape (n_SV, n_features)
    Those rows. Empty unless the kernel reads rows of numbers.
n_support_ : ndarray of shape (n_classes,) or (1,)
    The number of support vectors.
dual_coef_ : {ndarray, sparse matrix} of shape (n_lines, n_SV)
    Their coefficients. Pairs of classes are packed into n_classes - 1 lines, as in
    scikit-learn; otherwise there is a line per machine.
intercept_ : ndarray of shape (n_machines,)
    Each machine's constant term.
coef_ : {ndarray, sparse matrix} of shape (n_machines, n_features)
    Each machine's feature weights; only with the linear kernel.
kkt_gap_ : ndarray of shape (n_machines,)
    Each machine's largest KKT violation (LIBSVM's m - M), in float64.
dual_objective_ : ndarray of shape (n_machines,)
    The minimum reached, as LIBSVM reports it: for C-SVC and SVR, minus the primal objective.
n_iter_ : int, or for a classifier ndarray of shape (n_machines,)
    Solver steps.
fit_status_ : int
    0 if the fit converged, and 1 if it warned that it did not.
shape_fit_ : tuple of int
    The shape of the training data.""",
    "features": """\
n_features_in_ : int
    The number of features seen in fit.
feature_names_in_ : ndarray of shape (n_features_in_,)
    Their names, if X had them.""",
}


def with_shared_docs(documented: Documented) -> Documented:
    """Replace each line `{part}` of a class docstring by that part."""
    documented.__doc__ = re.sub(
        r"(?m)^( *)\{(\w+)\}$",
        lambda match: indent(_PARTS[match[2]], match[1]),
        documented.__doc__ or "",
    )
    return documented
