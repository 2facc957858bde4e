"""What a bug report or a benchmark should say about the installation."""

import platform
from importlib import metadata

from threadpoolctl import threadpool_info

import svmkit
from svmkit._native import INSTRUCTION_SET, usable_instruction_sets
from svmkit._public import public
from svmkit._threads import Workers, _thread_count

_PACKAGES = (
    *("numpy", "scipy", "scikit-learn", "threadpoolctl", "joblib"),
    *("matplotlib", "skl2onnx", "onnx", "dask", "distributed"),
)


@public()
def show_versions() -> None:
    """Print the versions, BLAS libraries, instruction set and number of threads in use."""
    with Workers(None):  # a fit counts its threads while it holds BLAS
        threads = _thread_count(None)
    facts = [
        ("svmkit", svmkit.__version__),
        ("python", f"{platform.python_version()} ({platform.python_implementation()})"),
        ("platform", platform.platform()),
        *((name, _version(name)) for name in _PACKAGES),
        *(
            ("BLAS", f"{pool['internal_api']} {pool['version']} ({pool['filepath']})")
            for pool in threadpool_info()
            if pool["user_api"] == "blas"
        ),
        ("instruction set", f"{INSTRUCTION_SET} (usable: {', '.join(usable_instruction_sets())})"),
        ("threads", f"{threads} when n_jobs=None"),
    ]
    for name, value in facts:
        print(f"{name:>15}: {value}")


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"
