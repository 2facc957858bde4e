"""Importing this teaches ``skl2onnx.to_onnx`` svmkit's estimators. Needs the extra ``onnx``."""

from svmkit._extras import needs_extra

with needs_extra("onnx"):
    from skl2onnx import to_onnx

from svmkit.onnx._registration import register

__all__ = ["to_onnx"]

register()
