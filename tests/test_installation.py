"""What importing svmkit costs and needs, and what it says about itself."""

import importlib
import subprocess
import sys

import pytest

import svmkit
from svmkit._native import INSTRUCTION_SET


def test_imports_are_lazy_and_need_no_extra():
    program = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "skl2onnx", "onnx", "dask", "distributed"]))
import svmkit
print(sorted(name for name in sys.modules if name.startswith(("svmkit", "numpy", "sklearn"))))
from svmkit import *
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "['svmkit']\n"), done.stderr


@pytest.mark.parametrize(("extra", "package"), [("plot", "matplotlib"), ("onnx", "skl2onnx")])
def test_a_missing_extra_names_its_install_command(extra, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"svmkit.{extra}", raising=False)
    with pytest.raises(ImportError, match=rf'needs {package}.* pip install "\.\[{extra}\]"'):
        importlib.import_module(f"svmkit.{extra}")


def test_show_versions(capsys, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    svmkit.show_versions()
    facts = dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())
    assert facts["svmkit"] == svmkit.__version__
    assert facts["numpy"] == sys.modules["numpy"].__version__
    assert facts["instruction set"].startswith(INSTRUCTION_SET)
    assert facts["threads"].startswith("1 ")
    assert facts["BLAS"]
