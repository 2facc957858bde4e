import signal

import matplotlib
from hypothesis import HealthCheck, settings

import svmkit.onnx  # noqa: F401  # beside scikit-learn 1.10, skl2onnx can only be imported after it

matplotlib.use("agg")
# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
