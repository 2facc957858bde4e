"""How estimators take in rows and labels, and what they note about them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from svmkit import _validation
from svmkit._typing import Floats, Indices, Matrix

_SMALL_FRAME = 100_000  # entries


class Labels(NamedTuple):
    codes: Indices  # each row's place in `classes_`
    weights: Floats  # sample weight times class weight
    totals: Floats  # of the weights, by class

    def members(self) -> list[Indices]:
        """Return each class's rows that have weight."""
        rows = np.flatnonzero(self.weights)
        rows = rows[np.argsort(self.codes[rows], kind="stable")]
        return np.split(rows, self.codes[rows].searchsorted(np.arange(1, len(self.totals))))


class TakesData:
    def _validate(self, X: Any, y: Any = "no_validation", **options: Any) -> Any:
        """Return X as a C-ordered or canonical CSR matrix of floats, with y if given."""
        options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], **options}
        X = _validation.canonical(X)
        alone = isinstance(y, str) and y == "no_validation"
        # Summing to look for NaN can overflow, after which scikit-learn looks properly.
        with np.errstate(over="ignore", invalid="ignore"):
            plain = self._plain(X, options)
            if plain is not None and (alone or _validation.is_plain_target(y, X.shape[0])):
                if options.get("reset", True):
                    self.n_features_in_ = X.shape[1]
                if X.shape[1] == getattr(self, "n_features_in_", None):
                    return plain if alone else (plain, y)
            return validate_data(self, X, y, **options)

    def _plain(self, X: Any, options: dict[str, Any]) -> Matrix:
        """Return X if it needs none of scikit-learn's checks, which outlast a small prediction."""
        if (names := getattr(self, "feature_names_in_", None)) is not None:
            is_small_frame = hasattr(X, "iloc") and X.ndim == 2 and X.size <= _SMALL_FRAME
            if options.get("reset", True) or options.get("skip_check_array") or not is_small_frame:
                return None
            X = X.values if X.columns.tolist() == names.tolist() else None
        return X if _validation.is_plain(X, options) else None

    def _encode_labels(self, y: np.ndarray, class_weight: Any, weights: Floats) -> Labels:
        """Set `classes_` and `class_weight_`."""
        if y.dtype.kind not in "biu":
            check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.class_weight_ = _validation.class_factors(class_weight, self.classes_, codes, weights)
        weights = weights * self.class_weight_[codes]
        totals = np.bincount(codes, weights, len(self.classes_)).astype(float)
        if (found := np.count_nonzero(totals)) < 2:
            cause = "y has" if len(totals) < 2 else "the rows with a weight above zero have"
            raise ValueError(f"A classifier needs at least two classes, but {cause} {found} class.")
        return Labels(codes, weights, totals)


def users_sparse(matrix: Matrix) -> Matrix:
    """Return CSR in the interface that scikit-learn is configured for."""
    wants_arrays = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_arrays else sparse.csr_matrix)(matrix)


def dense_floats(value: Any, name: str) -> Floats:
    """Return a fitted attribute, which the user may have assigned, as a float64 array."""
    value = _validation.canonical(value, name).toarray() if sparse.issparse(value) else value
    return np.asarray(value, np.float64)


def arrays_of(matrix: Any) -> tuple[Any, ...]:
    """Return the objects that hold a matrix's numbers."""
    is_csr = sparse.issparse(matrix) and matrix.format == "csr"
    return (matrix.data, matrix.indices, matrix.indptr) if is_csr else (matrix,)


def make_read_only(matrix: Any) -> None:
    for array in arrays_of(matrix):
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
