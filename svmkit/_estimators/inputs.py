"""How estimators take in samples, and the forms of the arrays that they show."""

import sys
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length, get_tags
from sklearn.utils.validation import validate_data

from svmkit import _validation
from svmkit._data.collection import as_collection, count
from svmkit._typing import Collection, Floats, Matrix, Vector
from svmkit.kernels import Kernel
from svmkit.kernels._supplied import Precomputed

_SMALL_TABLE = 100_000  # entries, up to which scikit-learn's checks take longer than a copy


def validated(
    estimator: BaseEstimator, X: Collection, y: Any = "no_validation", **options: Any
) -> Any:
    """As scikit-learn's `validate_data`, for floats that are dense or canonical CSR."""
    options = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], **options}
    X = _validation.canonical(X)
    alone = isinstance(y, str) and y == "no_validation"
    # Plain input needs none of scikit-learn's checks, which outlast a small fit or prediction.
    values, names = _unwrapped(X, options)
    target = y if alone else _unwrapped_target(y)
    if _validation.is_plain(values, options) and (
        alone or _validation.is_plain_target(target, values.shape[0])
    ):
        if options.get("reset", True):
            _record_features(estimator, values.shape[1], names)
        if _has_features(estimator, values.shape[1], names):
            return values if alone else (values, target)
    # Summing to look for NaN can overflow, after which scikit-learn looks properly.
    with np.errstate(over="ignore", invalid="ignore"):
        return validate_data(estimator, X, y, **options)


def on_host(values: Any) -> Any:
    """Return a CuPy array or sparse matrix as NumPy's or SciPy's, and anything else as it is."""
    return values.get() if type(values).__module__.startswith("cupy") else values


def _unwrapped(X: Collection, options: dict[str, Any]) -> tuple[Collection, list[str] | None]:
    """Return a small table of numbers as an array, with its column names. Any other X stays."""
    if options.get("skip_check_array"):
        return X, None
    values = X
    names = None
    if _is_pandas(X, "DataFrame") and X.size <= _SMALL_TABLE:
        names = X.columns.tolist()
        kinds = set(map(type, names))
        is_sparse = options.get("reset", True) and hasattr(X, "sparse")  # its model is sparse too
        if kinds not in ({str}, {int}) or len(set(names)) < len(names) or is_sparse:
            return X, None
        values = X.values
        names = names if kinds == {str} else None
    elif type(X) is list and X and type(X[0]) is list and len(X) * len(X[0]) <= _SMALL_TABLE:
        with suppress(ValueError, TypeError):
            values = np.array(X)
    if type(values) is np.ndarray and values.size <= _SMALL_TABLE:
        converted = "biuf" if type(X) is list else "biu"  # the kinds that become float64
        dtype = np.float64 if values.dtype.kind in converted else None
        values = np.asarray(values, dtype, options.get("order"))
    return values, names


def _unwrapped_target(y: Any) -> Any:
    return y.values if _is_pandas(y, "Series") else y


def _is_pandas(table: Any, name: str) -> bool:
    return type(table) is getattr(sys.modules.get("pandas"), name, None)


def _record_features(estimator: BaseEstimator, n_features: int, names: list[str] | None) -> None:
    estimator.n_features_in_ = n_features
    if names is None:
        vars(estimator).pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(names, object)


def _has_features(estimator: BaseEstimator, n_features: int, names: list[str] | None) -> bool:
    known = getattr(estimator, "feature_names_in_", None)
    has_names = names is None if known is None else names == list(known)
    return has_names and n_features == getattr(estimator, "n_features_in_", None)


def training_data(
    estimator: BaseEstimator,
    kernel: Kernel | None,
    X: Collection,
    y: Vector | None,
    sample_weight: Vector | None,
) -> tuple[Collection, Matrix, Floats]:
    """Return the arguments of `fit`, checked for this kernel or for a linear model."""
    target = get_tags(estimator).target_tags
    is_precomputed = isinstance(kernel, Precomputed)
    checked_y: Any = None
    # One column is taken as a vector, with a warning, except by scikit-learn's KernelRidge.
    multi_output = target.multi_output and not estimator._takes_several_outputs
    if target.required and _validation.has_several_columns(y):
        if not (multi_output or estimator._takes_several_outputs):
            raise one_output_only(type(estimator).__name__)
        multi_output = True
        y = _validation.canonical(y, "y")
    if kernel is not None and kernel._reads_objects:
        if target.required:
            checked_y = validate_data(estimator, y=y, multi_output=multi_output)
        vars(estimator).pop("n_features_in_", None)  # objects need not have features
        X = validated(estimator, as_collection(X), skip_check_array=True)
        if not hasattr(X, "shape"):  # the length of a list's first sample is no rule for others
            vars(estimator).pop("n_features_in_", None)
        if not count(X):
            raise ValueError("X is empty: there is nothing to fit.")
        check_consistent_length(X, checked_y)
    elif is_precomputed and sparse.issparse(X):
        raise TypeError("Sparse precomputed kernels are not supported; pass X.toarray().")
    elif target.required:
        X, checked_y = validated(estimator, X, y, order="C", multi_output=multi_output)
    else:
        X = validated(estimator, X, order="C")
    if is_precomputed and X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed kernel matrix must be square, but X is {X.shape}.")
    return X, checked_y, _validation.checked_sample_weight(sample_weight, count(X))


def one_output_only(name: str) -> ValueError:
    return ValueError(
        f"{name} fits one label or target, so y should be a 1d array. For several columns, wrap it "
        "in OneVsRestClassifier or MultiOutputRegressor."
    )


def for_user(matrix: Collection) -> Collection:
    """Return a sparse matrix as CSR in the interface that scikit-learn is configured for."""
    return users_sparse(matrix) if sparse.issparse(matrix) else matrix


def users_sparse(matrix: Matrix) -> Matrix:
    wants_arrays = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_arrays else sparse.csr_matrix)(matrix)


def dense_floats(value: Matrix, name: str) -> Floats:
    """Return a fitted attribute, which the user may have assigned, as a float64 array."""
    value = _validation.canonical(value, name).toarray() if sparse.issparse(value) else value
    return np.asarray(value, np.float64)


def arrays_of(matrix: Collection) -> tuple[Any, ...]:
    """Return the objects that hold a matrix's numbers."""
    is_csr = sparse.issparse(matrix) and matrix.format == "csr"
    return (matrix.data, matrix.indices, matrix.indptr) if is_csr else (matrix,)


def make_read_only(matrix: Collection) -> None:
    for array in arrays_of(matrix):
        if isinstance(array, np.ndarray):
            array.flags.writeable = False
