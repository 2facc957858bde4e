"""Kernels as objects: for any estimator's ``kernel=``, to combine, to tune, or to call."""

from svmkit.kernels._algebra import Kernel, Product, Scaled, Sum
from svmkit.kernels._simple import (
    RBF,
    Cosine,
    Laplacian,
    Linear,
    Polynomial,
    Sigmoid,
    Spectrum,
    Tanimoto,
)

__all__ = [
    "RBF",
    "Cosine",
    "Kernel",
    "Laplacian",
    "Linear",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "Tanimoto",
]
