"""KernelRidge."""

from __future__ import annotations

import warnings
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import pairwise_kernels
from sklearn.utils import check_random_state

from svmkit import _validation as rules
from svmkit._data.collection import count, take
from svmkit._data.mapped import MappedFeatures
from svmkit._docs import with_shared_docs
from svmkit._estimators.inputs import dense_floats
from svmkit._estimators.kernel_model import KernelModel
from svmkit._fit import approximation, ridge
from svmkit._fit.progress import Progress
from svmkit._gram.binding import training_gram
from svmkit._gram.specs import Kernel, vector_kernel
from svmkit._model.expansion import Expansion
from svmkit._typing import Floats
from svmkit.kernels import Kernel as KernelObject

_COMPILED = "linear", "poly", "rbf", "laplacian", "sigmoid", "cosine"


def _are_alphas(alpha: Any) -> bool:
    values = np.array(alpha, object)
    is_shaped = values.ndim <= 2 and values.size > 0
    return is_shaped and all(map(rules.NON_NEGATIVE.accepts, values.flat))


def _takes_single_samples(function: Any, X: Any) -> bool:
    """Whether it is a function of two samples, as scikit-learn's are, and not of two blocks."""
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        first = take(X, slice(1))
        first = first if sparse.issparse(first) else np.asarray(first)[0]
        return np.ndim(function(first, first)) == 0
    return False


@with_shared_docs
class KernelRidge(MultiOutputMixin, RegressorMixin, KernelModel):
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
        Expand the model in this many sampled rows (Nystroem's method), in time that grows only in
        proportion to the rows. None is exact: 8 * n_samples^2 bytes, or three times that where
        eigenvectors are used: for a matrix that is not positive definite, and for more than ten
        ``alpha`` on up to 5,000 rows.
    random_state : int or RandomState, default=None
        Draws those rows.
    n_jobs : int, default=None
        Threads for fit and predict, as in ``SVC``.

    Attributes
    ----------
    dual_coef_ : ndarray of shape (n_basis,) or (n_basis, n_targets)
        The coefficient of each row of ``X_fit_``.
    X_fit_ : {ndarray, sparse matrix} of shape (n_basis, n_features)
        A copy of the training rows, or of the sampled ones. For a precomputed kernel, their places.
    alpha_ : float or ndarray of shape (n_targets,)
        The penalty in use.
    loo_errors_ : ndarray of shape (n_candidates,) or None
        Each candidate's weighted mean squared leave-one-out error, if there are several.
    {features}

    Examples
    --------
    >>> import numpy as np
    >>> from svmkit import KernelRidge
    >>> X = np.linspace(-3, 3, 50)[:, None]
    >>> KernelRidge(alpha=[0.001, 1, 1000], kernel="rbf").fit(X, np.sin(X[:, 0])).alpha_
    0.001
    """

    _rules: ClassVar = {
        **KernelModel._rules,
        "alpha": rules.Rule(_are_alphas, "a finite number of at least 0, or a list of them"),
        "kernel": rules.one_of("polynomial", "laplacian", "cosine", "chi2", "additive_chi2")
        | KernelModel._rules["kernel"],
        "gamma": KernelModel._rules["gamma"] | rules.NONE,
        "degree": rules.NON_NEGATIVE,
        "kernel_params": rules.Rule(lambda value: isinstance(value, dict), "a dict") | rules.NONE,
        "n_components": rules.integer(1) | rules.NONE,
    }
    alpha: Any
    kernel_params: dict[str, Any] | None
    n_components: int | None
    random_state: Any

    def __init__(
        self,
        alpha: Any = 1,
        *,
        kernel: Any = "linear",
        gamma: str | float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store_parameters(locals())

    def _resolved_kernel(self, X: Any, counts: Floats) -> Kernel:
        name = "poly" if self.kernel == "polynomial" else self.kernel
        if isinstance(name, KernelObject) or name == "precomputed":
            return super()._resolved_kernel(X, counts)
        if callable(name):
            function = partial(name, **self.kernel_params) if self.kernel_params else name
            is_slow = _takes_single_samples(function, X)
            return partial(pairwise_kernels, metric=function) if is_slow else function
        kernel = vector_kernel(name, self.gamma, self.degree, self.coef0, X, counts)
        if name in _COMPILED and (name != "poly" or kernel.degree == self.degree):
            return kernel
        options = {"gamma": kernel.gamma, "degree": self.degree, "coef0": self.coef0}
        return partial(pairwise_kernels, metric=name, filter_params=True, **options)

    def _candidates(self, n_targets: int) -> Floats:
        alphas = np.asarray(self.alpha, float)
        if alphas.ndim < 2:
            alphas = alphas.reshape((1, -1) if alphas.size == n_targets else (-1, 1))
        if alphas.shape[1] not in (1, n_targets):
            raise ValueError(f"alpha has {alphas.shape[1]} columns, but y has {n_targets}.")
        return alphas

    def _fit(self, X: Any, y: Any, sample_weight: Any, progress: Progress) -> Warning | None:
        given, y, counts = self._training_data(X, y, sample_weight)
        y = rules.checked_targets(y)
        rows = np.flatnonzero(counts)
        workers = progress.workers
        targets = y.reshape(len(y), -1)[rows]
        weights = counts[rows]
        alphas = self._candidates(targets.shape[1])
        kernel, X = self._fix_kernel(given, counts)
        if self.n_components is None or self.n_components >= len(rows):
            gram = training_gram(kernel, X, rows, workers, balanced=False)
            solution = ridge.exact(gram, rows, targets, weights, alphas)
            self.X_fit_ = self._copy_of_rows(given, np.arange(count(X)))
            coef = np.zeros((len(y), targets.shape[1]))
            coef[rows] = solution.coef
        else:
            random = check_random_state(self.random_state)
            chosen = approximation.landmarks(counts, int(self.n_components), random)
            self.X_fit_ = self._copy_of_rows(given, chosen)
            features = approximation.feature_map(kernel, self.X_fit_, X, workers)
            mapped = MappedFeatures(features, X, rows, bias=0)
            solution = ridge.through_features(mapped, targets, weights, alphas, workers)
            coef = features.coefficients(solution.coef.T).T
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

    def _expansion(self) -> Expansion:
        coef = np.atleast_2d(dense_floats(self.dual_coef_, "dual_coef_").T)
        return self._checked_expansion(self.X_fit_, coef, np.zeros(len(coef)))

    def predict(self, X: Any) -> Floats:
        """Return the predicted targets of each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            For ``kernel="precomputed"``, the kernel values against all training rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, shaped as y was.
        """
        predictions = self._evaluate(self._new_rows(X), lambda margins: margins)
        return predictions.reshape(len(predictions), *np.shape(self.dual_coef_)[1:])
