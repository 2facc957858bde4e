"""KernelRidge."""

import warnings
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import pairwise_kernels
from sklearn.utils import check_random_state

from svmkit import _validation as rules
from svmkit._data.collection import count, take
from svmkit._data.mapped import MappedFeatures
from svmkit._estimators.base import Estimator
from svmkit._estimators.inputs import dense_floats, training_data
from svmkit._estimators.kernel import (
    KERNEL_RULES,
    checked_expansion,
    kernel_of,
    published_vectors,
    resolved,
)
from svmkit._fit import approximation, ridge
from svmkit._fit.progress import Progress
from svmkit._model.expansion import KernelExpansion
from svmkit._public import public
from svmkit._typing import (
    Collection,
    Floats,
    Gamma,
    KernelFunction,
    Seed,
    Vector,
)
from svmkit.kernels import Kernel
from svmkit.kernels._basis import Basis
from svmkit.kernels._naming import KernelLike, as_kernel
from svmkit.kernels._supplied import Function


def _are_alphas(alpha: object) -> bool:
    values = np.array(alpha, object)
    is_shaped = values.ndim <= 2 and values.size > 0
    return is_shaped and all(map(rules.NON_NEGATIVE.accepts, values.flat))


def _takes_single_samples(function: KernelFunction, X: Collection) -> bool:
    """Whether it is a function of two samples, as scikit-learn's are, and not of two blocks."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        first = take(X, slice(1))
        first = first if sparse.issparse(first) else np.asarray(first)[0]
        return np.ndim(function(first, first)) == 0
    return False


@public()
class KernelRidge(MultiOutputMixin, RegressorMixin, Estimator):
    """Kernel ridge regression, as in scikit-learn, with a choice of ``alpha`` and for any size.

    Minimises ``sum(weight * (y - f(x)) ** 2) + alpha * |w|^2``. There is no intercept.

    Parameters
    ----------
    alpha : float or array-like, default=1
        The penalty. Of a list, the one with the least leave-one-out error is used. As in
        scikit-learn, a list with an entry for each column of y gives each target its own; to
        choose from just that many, pass shape (n_candidates, 1).
    kernel : str, Kernel or callable, default="linear"
        A name from ``sklearn.metrics.pairwise``, "precomputed", or an object from
        ``svmkit.kernels``. A function takes two collections and returns their matrix or, as in
        scikit-learn and far more slowly, two samples and returns a number.
    gamma : float or "scale", default=None
        The coefficient of a named kernel. None is ``1 / n_features``.
    degree : float, default=3
        Degree of the "poly" kernel.
    coef0 : float, default=1
        Constant term of the "poly" and "sigmoid" kernels.
    kernel_params : dict, default=None
        Keyword arguments for a callable kernel.
    n_components : int, default=None
        Expand the model in this many sampled samples (Nystroem's method), in time that grows only
        in proportion to the samples. None is exact: 8 * n_samples^2 bytes, or three times that
        where eigenvectors are used: for a matrix that is not positive definite, and for more than
        ten ``alpha`` on up to 5,000 samples.
    random_state : int or RandomState, default=None
        Draws those samples.
    n_jobs : int, default=None
        Threads for fit and predict, as in ``SVC``.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_basis,) or (n_basis, n_targets)
        The coefficient of each sample of ``X_fit_``.
    X_fit_ : {ndarray, sparse matrix} of shape (n_basis, n_features)
        A copy of the training samples, or of the sampled ones. For a precomputed kernel, their
        indices.
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty in use.
    loo_errors_ : ndarray of shape (n_candidates,) or None
        Each candidate's weighted mean squared leave-one-out error, if there are several.
    n_features_in_ : int
        The number of features seen in fit.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X had them.

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import KernelRidge
    >>> X = np.linspace(-3, 3, 50)[:, None]
    >>> KernelRidge(alpha=[0.001, 1, 1000], kernel="rbf").fit(X, np.sin(X[:, 0])).alpha_
    0.001
    """

    _rules: ClassVar = {
        **KERNEL_RULES,
        "alpha": rules.Rule(_are_alphas, "a finite number of at least 0, or a list of them"),
        "kernel": rules.one_of("polynomial", "laplacian", "cosine", "chi2", "additive_chi2")
        | KERNEL_RULES["kernel"],
        "gamma": KERNEL_RULES["gamma"] | rules.NONE,
        "degree": rules.NON_NEGATIVE,
        "kernel_params": rules.Rule(lambda value: isinstance(value, dict), "a dict") | rules.NONE,
        "n_components": rules.integer(1) | rules.NONE,
    }

    def __init__(
        self,
        alpha: float | Vector = 1,
        *,
        kernel: KernelLike
        | Literal["polynomial", "laplacian", "cosine", "chi2", "additive_chi2"] = "linear",
        gamma: Gamma | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _kernel_for(self, X: Collection, sample_weight: Floats) -> tuple[Kernel, Collection]:
        """As `resolved`, for scikit-learn's further names and its functions of two samples."""
        name = "poly" if self.kernel == "polynomial" else self.kernel
        if isinstance(name, Kernel):
            return resolved(self, kernel_of(self), X, sample_weight)
        if callable(name):
            function = partial(name, **self.kernel_params) if self.kernel_params else name
            is_slow = _takes_single_samples(function, X)
            return Function(partial(pairwise_kernels, metric=function) if is_slow else function), X
        compiled = "poly" if name == "additive_chi2" else name
        kernel = as_kernel(compiled, self.gamma, int(self.degree), self.coef0)
        kernel, X = resolved(self, kernel, X, sample_weight)
        if name == compiled and (name != "poly" or kernel.degree == self.degree):
            return kernel, X
        options = {"gamma": kernel.gamma, "degree": self.degree, "coef0": self.coef0}
        function = partial(pairwise_kernels, metric=name, filter_params=True, **options)
        return Function(function, of_vectors=True), X

    def _candidates(self, n_targets: int) -> Floats:
        alphas = np.asarray(self.alpha, float)
        if alphas.ndim < 2:
            alphas = alphas.reshape((1, -1) if alphas.size == n_targets else (-1, 1))
        if alphas.shape[1] not in (1, n_targets):
            raise ValueError(f"alpha has {alphas.shape[1]} columns, but y has {n_targets}.")
        return alphas

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        is_named = isinstance(self.kernel, str) and self.kernel != "precomputed"
        reader = None if is_named else as_kernel(self.kernel)
        given, y, all_weights = training_data(self, reader, X, y, sample_weight)
        y = rules.checked_targets(y)
        rows = np.flatnonzero(all_weights)
        workers = progress.workers
        targets = y.reshape(len(y), -1)[rows]
        weights = all_weights[rows]
        alphas = self._candidates(targets.shape[1])
        kernel, X = self._kernel_for(given, all_weights)
        if self.n_components is None or self.n_components >= len(rows):
            gram = kernel._gram(X, rows, workers, centred=False)
            solution = ridge.exact(gram, rows, targets, weights, alphas)
            basis = Basis.of_samples(kernel, given, np.arange(count(X)))
            coef = np.zeros((len(y), targets.shape[1]))
            coef[rows] = solution.coef
        else:
            random = check_random_state(self.random_state)
            chosen = approximation.landmarks(all_weights, int(self.n_components), random)
            basis = Basis.of_samples(kernel, given, chosen)
            features = approximation.feature_map(basis, X, workers)
            mapped = MappedFeatures(features, X, rows, bias=0)
            solution = ridge.through_features(mapped, targets, weights, alphas, workers)
            coef = features.coefficients(solution.coef.T).T
        self.X_fit_ = published_vectors(self, basis)
        self.dual_coef_ = coef.reshape(-1, *y.shape[1:])
        self.loo_errors_ = solution.errors
        chosen_alphas = alphas[solution.best]
        self.alpha_ = chosen_alphas.item() if len(chosen_alphas) == 1 else chosen_alphas.copy()
        if solution.is_singular:
            return LinAlgWarning(
                "The kernel matrix plus alpha is singular in float64, so the least-squares "
                "solution is used. Raise alpha, or scale the features."
            )
        return None

    def _function(self) -> KernelExpansion:
        coef = np.atleast_2d(dense_floats(self.dual_coef_, "dual_coef_").T)
        return checked_expansion(self, self.X_fit_, coef, np.zeros(len(coef)))

    def predict(self, X: Collection) -> Floats:
        """Return the predicted targets of each sample.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training samples.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, shaped as y was.
        """
        with self._predictor(X, self._model()) as predictor:
            predictions = predictor.evaluate(lambda margins: margins)
        return predictions.reshape(len(predictions), *np.shape(self.dual_coef_)[1:])
