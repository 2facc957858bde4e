"""scikit-learn's resampling functions, in which the fits of a kernel SVM share their work."""

from svmkit.model_selection._functions import (
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)

__all__ = ["cross_val_predict", "cross_val_score", "permutation_test_score"]
