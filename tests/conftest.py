import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("agg")
settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
