"""What the kernel SVMs share: the call of `solve_svm`, and scikit-learn's attributes."""

from collections.abc import Callable
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from svmkit import _validation as rules
from svmkit._estimators.base import Estimator
from svmkit._estimators.device import on_gpu
from svmkit._estimators.inputs import (
    dense_floats,
    for_user,
    make_read_only,
    on_host,
    training_data,
    users_sparse,
)
from svmkit._estimators.kernel import (
    KERNEL_RULES,
    checked_expansion,
    fitted_gamma,
    kernel_matrix,
    kernel_of,
    published_vectors,
    resolved,
)
from svmkit._fit.driver import Report
from svmkit._fit.formulations import Formulation
from svmkit._fit.problems import Problems
from svmkit._fit.progress import Progress
from svmkit._fit.svm import Duals, KernelMatrix, as_fit, solve_svm
from svmkit._gram.base import Gram
from svmkit._model.expansion import KernelExpansion, Support
from svmkit._model.model import LinearWeights
from svmkit._model.weights import SparseWeights, laid_out
from svmkit._plan.dual import Settings
from svmkit._threads import Workers
from svmkit._typing import Collection, Device, Floats, Matrix, Vector
from svmkit.kernels import Kernel
from svmkit.kernels._supplied import Precomputed

#: Returns a resolved kernel's matrix on the training samples, if the caller has it already.
type HeldMatrices = Callable[[Kernel], Gram | None]
_SUMMED_IN_COEF = "dual_coef_", "support_vectors_", "n_support_"
# An estimator's sparse `_coef`, and the same as a prediction reads it. It is no part of a pickle.
_LAID_OUT: WeakKeyDictionary[Estimator, tuple[Matrix, Floats | SparseWeights]] = WeakKeyDictionary()


class SupportVectorEstimator(Estimator):
    _rules: ClassVar = {
        **KERNEL_RULES,
        "C": rules.POSITIVE_OR_INFINITE,
        "nu": rules.number(lambda nu: 0 < nu <= 1, "a number above 0 and at most 1"),
        "epsilon": rules.NON_NEGATIVE,
        "shrinking": rules.BOOLEAN,
        "max_iter": rules.integer(-1),
        "device": rules.one_of("cpu", "cuda"),
    }
    _takes_several_outputs = True
    device: Device = "cpu"
    support_vectors_: Matrix
    _coef: Matrix

    gamma_ = property(fitted_gamma)

    @property
    def coef_(self) -> Matrix:
        """Each binary model's weight for each feature; only with the linear kernel. Read-only."""
        if not (hasattr(self, "_coef") and self._has_linear_kernel()):
            raise AttributeError("coef_ is only available after a fit with the linear kernel")
        coef = self._function().linear_weights(None) if self._coef is None else self._coef
        coef = users_sparse(coef.copy()) if sparse.issparse(coef) else coef.view()
        (coef.data if sparse.issparse(coef) else coef).flags.writeable = False
        return coef

    def _has_linear_kernel(self) -> bool:
        return self._kernel["name"] == "linear" and self._kernel["columns"] is None

    def __setattr__(self, name: str, value: object) -> None:
        if name in _SUMMED_IN_COEF and "_coef" in self.__dict__:
            self.__dict__["_coef"] = None
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._keep_coef(state.get("_coef"))

    def _keep_coef(self, coef: Matrix) -> None:
        """Predict from these weights from now on. What they sum may be replaced, but not edited."""
        if coef is not None:
            self._coef = coef
            for name in _SUMMED_IN_COEF:
                make_read_only(getattr(self, name))

    def _formulation(self) -> Formulation:
        raise NotImplementedError

    def _settings(self) -> Settings:
        cache_bytes = int(self.cache_size * 2**20)
        return Settings(float(self.tol), self.shrinking, cache_bytes, int(self.max_iter))

    def _fit(
        self, X: Collection, y: Vector | None, sample_weight: Vector | None, progress: Progress
    ) -> Warning | None:
        return self._fit_on_held(None, X, y, sample_weight, progress)

    def _fit_on_held(
        self,
        held: HeldMatrices | None,
        X: Collection,
        y: Vector | None,
        sample_weight: Vector | None,
        progress: Progress,
    ) -> Warning | None:
        kernel = kernel_of(self)
        if self.device == "cuda":
            X, y, sample_weight = map(on_host, (X, y, sample_weight))
        checked = training_data(self, kernel, X, y, sample_weight)
        return self._fit_checked(kernel, *checked, progress, held)

    def _fit_checked(
        self,
        kernel: Kernel,
        X: Collection,
        y: Matrix,
        weights: Floats,
        progress: Progress,
        held: HeldMatrices | None = None,
    ) -> Warning | None:
        problems = self._problems(y, weights)
        weights = weights * (problems.weights > 0)
        if held and (gram := held(fixed := resolved(self, kernel, X, weights)[0])):
            matrix = KernelMatrix(fixed, X, gram)
        else:
            centred = self._formulation().sums_to_zero
            matrix = self._kernel_matrix(kernel, X, weights, progress.workers, centred)
        model, report = as_fit(matrix, problems, self._solve(matrix, problems, progress))
        for name in ("laplace_scale_", "prob_density_marks_"):
            self.__dict__.pop(name, None)  # these come from a LIBSVM file, not from a fit
        self._publish(model, report)
        if not (progress.verbose or self.fit_status_):
            return None
        gap = f"largest KKT gap {report.gap.max():.1e}"
        progress.say(
            f"done: {gap}, {report.steps.sum():,} steps, {len(self.support_):,} support vectors"
        )
        return self._convergence_warning(report.status, gap)

    def _solve(self, matrix: KernelMatrix, problems: Problems, progress: Progress) -> Duals:
        earlier = self._earlier_coef(problems)
        return solve_svm(matrix, self._formulation(), problems, self._settings(), progress, earlier)

    def _kernel_matrix(
        self, kernel: Kernel, X: Collection, weights: Floats, workers: Workers, centred: bool
    ) -> KernelMatrix:
        moved = on_gpu(kernel, X) if self.device == "cuda" else None
        matrix = kernel_matrix(self, kernel, X, weights, workers, centred)
        return matrix._replace(gram=moved(matrix.gram)) if moved else matrix

    def _earlier_coef(self, problems: Problems) -> Floats | None:
        """Return the last fit's coefficients by sample, if they are wanted and of this shape."""
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return None
        coef = dense_floats(self.dual_coef_, "dual_coef_")
        support = np.asarray(self.support_)
        self._require_agreement(coef.shape[1:] == support.shape and np.isfinite(coef).all())
        if len(coef) != problems.n_coef_rows:
            return None
        earlier = np.zeros((len(coef), len(problems.weights)))
        kept = support < len(problems.weights)
        earlier[:, support[kept]] = coef[:, kept]
        return earlier

    def _publish_function(self, function: KernelExpansion, report: Report) -> None:
        assert function.support is not None
        kernel = function.kernel
        vectors = published_vectors(self, function.basis)
        has_vectors = not (kernel._reads_objects or isinstance(kernel, Precomputed))
        support_vectors = vectors if has_vectors else np.empty((0, 0))
        is_sparse = sparse.issparse(support_vectors)
        is_one = len(report.steps) == 1 and not hasattr(self, "classes_")
        self.__dict__.update(  # all at once, which spares `__setattr__`
            support_=function.support.indices.astype(np.int32),
            n_support_=function.support.counts.astype(np.int32),
            shape_fit_=function.support.training_shape,
            support_vectors_=support_vectors,
            _objects=vectors if kernel._reads_objects else None,
            dual_coef_=users_sparse(function.coef) if is_sparse else function.coef,
            intercept_=function.intercept,
            kkt_gap_=report.gap,
            dual_objective_=report.objective,
            fit_status_=int(np.count_nonzero(report.status) > 0),
            n_iter_=int(report.steps[0]) if is_one else report.steps,
            _coef=None,
        )
        self._keep_coef(for_user(function.weights))

    def _function(self) -> KernelExpansion:
        vectors = self.support_vectors_ if self._objects is None else self._objects
        if self._kernel["name"] == Precomputed._name:
            vectors = self.support_
        support = Support(np.asarray(self.support_), np.asarray(self.n_support_), self.shape_fit_)
        is_packed = getattr(self, "_multi_class", "ovr") != "ovr" and len(self.classes_) != 2
        bounds = support.bounds if is_packed else None
        return checked_expansion(
            self, vectors, self.dual_coef_, self.intercept_, bounds, support, self._coef
        )

    def _quickest_function(self) -> KernelExpansion | LinearWeights:
        if self._coef is None:
            return self._function()
        intercept = np.array(self.intercept_, float, ndmin=1)
        self._require_agreement(self._coef.shape[:1] == intercept.shape)
        if not sparse.issparse(self._coef):
            return LinearWeights(self._coef, intercept)
        known = _LAID_OUT.get(self)
        if known is None or known[0] is not self._coef:
            checked = rules.canonical(self._coef, "coef_", in_order=False)
            known = _LAID_OUT[self] = self._coef, laid_out(checked)
        return LinearWeights(known[1], intercept)
