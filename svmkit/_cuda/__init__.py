"""Kernel values on an NVIDIA GPU. The modules of this package import CuPy."""
