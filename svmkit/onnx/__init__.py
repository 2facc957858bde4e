"""Importing this teaches ``skl2onnx.to_onnx`` svmkit's estimators. Needs the extra ``onnx``."""

from svmkit._extras import needs_extra

with needs_extra("onnx"):
    import skl2onnx  # noqa: F401

from svmkit.onnx._registration import register

register()
