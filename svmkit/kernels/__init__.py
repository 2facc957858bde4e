"""Kernels as objects: for any estimator's ``kernel=``, to combine, to tune, or to call."""

from svmkit.kernels._algebra import Kernel, Product, Scaled, Sum
from svmkit.kernels._spectrum import Spectrum
from svmkit.kernels._vector import (
    RBF,
    ChiSquared,
    Cosine,
    Laplacian,
    Linear,
    Matern,
    Polynomial,
    Sigmoid,
    Tanimoto,
)

__all__ = [
    "RBF",
    "ChiSquared",
    "Cosine",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Product",
    "Scaled",
    "Sigmoid",
    "Spectrum",
    "Sum",
    "Tanimoto",
]
