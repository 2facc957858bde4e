"""Importing this teaches ``skl2onnx.to_onnx`` svmkit's estimators. Needs the extra ``onnx``.

skl2onnx 1.20 cannot be imported by itself beside scikit-learn 1.10. It can after this module, so
``svmkit.onnx.to_onnx``, which is skl2onnx's function, works with every version.
"""

from svmkit._compat import removed_linear_models
from svmkit._extras import needs_extra

with needs_extra("onnx"), removed_linear_models():
    from skl2onnx import to_onnx

from svmkit.onnx._registration import register

__all__ = ["to_onnx"]

register()
