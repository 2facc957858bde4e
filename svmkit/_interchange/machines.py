"""A kernel SVM as plain arrays, and the way between those and a fitted estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmkit._estimators.classifiers import KernelClassifier
from svmkit._estimators.inputs import users_sparse
from svmkit._estimators.kernel_base import KernelEstimator
from svmkit._estimators.lifecycle import FORMAT_VERSION
from svmkit._estimators.single_machine import OneClassSVM
from svmkit._gram.specs import Kernel, stored
from svmkit._gram.vector import VectorKernel
from svmkit._model.schemes import pair_index
from svmkit._typing import Floats, Indices, Matrix

# A linear kernel's weights predict faster than its vectors. They are kept if they are this few
# (8 MB), or at most this many times the numbers in the model.
_FEW_WEIGHTS = 1 << 20
_MOST_GROWTH = 4


@dataclass(frozen=True)
class Machines:
    """Pairs of classes are packed as in `Expansion`, and each is positive for its first class.

    That is LIBSVM's sign. It holds for two classes too, where an estimator has the opposite one.
    """

    kernel: Kernel
    vectors: Any  # rows, or the objects of a callable kernel; None for a precomputed one
    support: Indices
    n_support: Indices
    coef: Floats
    intercept: Floats
    sigmoids: Floats  # probA and probB, with a column for each machine or with none

    def with_classes(self, chosen: Indices) -> Machines:
        """Return the machines among these classes, numbered in this order."""
        ends = np.cumsum(self.n_support)
        k = len(chosen)
        taken = np.concatenate([np.arange(ends[c] - self.n_support[c], ends[c]) for c in chosen])
        own = np.repeat(np.arange(k), self.n_support[chosen])
        line = np.arange(k - 1)[:, None]
        other = line + (line >= own)
        was_later = chosen[other] > chosen[own]
        coef = self.coef[chosen[other] - was_later, taken]
        first, last = (chosen[side] for side in np.triu_indices(k, 1))
        pairs = pair_index(np.minimum(first, last), np.maximum(first, last), len(self.n_support))
        sign = np.where(first < last, 1.0, -1.0)
        sigmoids = self.sigmoids
        if sigmoids.size:
            sigmoids = np.array([sigmoids[0, pairs], sign * sigmoids[1, pairs]])
        return Machines(
            self.kernel,
            None if self.vectors is None else self.vectors[taken],
            self.support[taken],
            self.n_support[chosen],
            np.where(was_later == (other > own), coef, -coef),
            sign * self.intercept[pairs],
            sigmoids,
        )


def read_machines(model: Any, kernel: Kernel, vectors: Any, sigmoids: Any) -> Machines:
    """Return the arrays of an estimator with scikit-learn's attributes: theirs or ours."""
    sign = estimator_sign(model.n_support_)
    return Machines(
        kernel,
        vectors,
        model.support_,
        model.n_support_,
        sign * dense(model.dual_coef_),
        sign * model.intercept_,
        np.array(sigmoids, float),
    )


def fit_to_machines(
    model: KernelEstimator, machines: Machines, shape: tuple[int, ...], classes: Any = None
) -> None:
    """Give a new estimator the state of a fit on data of this shape. It keeps the `vectors`."""
    kernel = machines.kernel
    sign = estimator_sign(machines.n_support)
    n_machines = len(machines.intercept)
    model._kernel = stored(kernel)
    model.support_ = machines.support.astype(np.int32)
    model.n_support_ = machines.n_support.astype(np.int32)
    model.dual_coef_ = np.ascontiguousarray(sign * machines.coef)
    model.intercept_ = sign * machines.intercept
    model.kkt_gap_, model.dual_objective_ = np.full((2, n_machines), np.nan)
    model.fit_status_ = 0
    model.shape_fit_ = shape
    model.n_iter_ = 0
    model.support_vectors_ = np.empty((0, 0))
    model._objects = machines.vectors if callable(kernel) else None
    model._coef = None
    model._format_version = FORMAT_VERSION
    if not callable(kernel):
        model.n_features_in_ = shape[1]
    if isinstance(kernel, VectorKernel):
        model.support_vectors_ = machines.vectors
        if sparse.issparse(machines.vectors):
            model.support_vectors_ = users_sparse(machines.vectors)
            model.dual_coef_ = users_sparse(model.dual_coef_)
    if isinstance(model, OneClassSVM):
        model.offset_ = -model.intercept_
    if isinstance(model, KernelClassifier):
        model.classes_ = classes.copy()
        model.class_weight_ = np.ones(len(classes))
        model._decision_weights = np.ones(len(classes))
        model._label_order = np.arange(len(classes))  # LIBSVM's rule at a margin of zero
        model._multi_class = "ovo"
        model._present = np.ones(len(classes), bool)
        model._break_ties = bool(model.break_ties)
        model.n_iter_ = np.zeros(n_machines, int)
        model.probA_, model.probB_ = machines.sigmoids.copy()
        model.probability = bool(machines.sigmoids.size)
    expansion = model._expansion()  # which checks that the sizes agree
    is_linear = isinstance(kernel, VectorKernel) and kernel.name == "linear"
    if is_linear and expansion.size and _weights_are_small(machines):
        weights = expansion.linear_weights(None)
        model._keep_coef(users_sparse(weights) if sparse.issparse(weights) else weights)


def dense(matrix: Matrix) -> Floats:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def estimator_sign(n_support: Indices) -> float:
    """The factor between the margins of `Machines` and those of an estimator."""
    return -1.0 if len(n_support) == 2 else 1.0


def _weights_are_small(machines: Machines) -> bool:
    """Each vector adds to the weights of all its pairs, so many classes can dwarf the model."""
    vectors = machines.vectors
    n_weights = len(machines.intercept) * vectors.shape[1]
    if sparse.issparse(vectors):
        n_weights = min(
            n_weights, int(np.count_nonzero(machines.coef, axis=0) @ np.diff(vectors.indptr))
        )
    own_size = machines.coef.size + vectors.size
    return n_weights <= max(_FEW_WEIGHTS, _MOST_GROWTH * own_size)
