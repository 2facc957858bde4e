"""Builds the Cython modules; the hot loops once for each instruction set."""

import os
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Never -ffast-math: the loops rely on infinities and on the order of their sums.
GNU_FLAGS = ["-O3", "-g0", "-fno-trapping-math", "-fno-math-errno", "-fno-wrapv"]
# Exactly the features that svmkit/_compat.py tests for. GCC 10 has no -march=x86-64-v3.
AVX2 = ["-mavx2", "-mfma"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512cd", "-mavx512vl", "-mavx512bw", "-mavx512dq"]
X86_FLAGS = {
    "loops_avx2": {"gnu": AVX2, "msvc": ["/arch:AVX2"]},
    "loops_avx512": {"gnu": [*AVX512, "-mprefer-vector-width=512"], "msvc": ["/arch:AVX512"]},
}
# For `make bounds` and `make asan`.
CHECKS = os.environ.get("SVMKIT_CHECKS")
SANITIZER = ["-fsanitize=address", "-fno-omit-frame-pointer", "-g1"] if CHECKS == "asan" else []
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": CHECKS == "bounds",
    "wraparound": False,
    "initializedcheck": CHECKS == "bounds",
    "cdivision": True,
    "auto_pickle": False,
    # No compiled object is written to from two threads, and module state is set only at import.
    "freethreading_compatible": True,
}


class BuildWithFlags(build_ext):
    def build_extensions(self):
        family = "msvc" if self.compiler.compiler_type == "msvc" else "gnu"
        for extension in self.extensions:
            variant = X86_FLAGS.get(extension.name.rpartition(".")[2], {})
            common = GNU_FLAGS if family == "gnu" else []
            extension.extra_compile_args = common + variant.get(family, []) + SANITIZER
            extension.extra_link_args = SANITIZER
        self.parallel = os.cpu_count()
        super().build_extensions()


is_x86 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
extensions = [
    Extension(".".join(source.with_suffix("").parts), [source.as_posix()])
    for source in sorted(Path("svmkit").rglob("*.pyx"))
    if is_x86 or source.stem not in X86_FLAGS
]
setup(
    ext_modules=cythonize(extensions, build_dir="build", compiler_directives=DIRECTIVES),
    cmdclass={"build_ext": BuildWithFlags},
)
