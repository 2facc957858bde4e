"""`python -m svmkit script.py` runs a program with svmkit's estimators in `sklearn.svm`."""

import argparse
import runpy
import sys
from pathlib import Path

from svmkit._patch import patch_sklearn


def main() -> None:
    parser = argparse.ArgumentParser("python -m svmkit", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="run a module by name")
    parser.add_argument("program", help="the script, or the module")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="for the program")
    # Only up to the program's name, so that all that follows reaches it as it was typed.
    n_own = 2 + (sys.argv[1:2] == ["-m"])
    options = parser.parse_args(sys.argv[1:n_own])
    if not (options.is_module or Path(options.program).exists()):
        parser.error(f"there is no file {options.program}")
    sys.argv[:n_own] = [options.program]
    patch_sklearn()
    if options.is_module:
        runpy.run_module(options.program, run_name="__main__", alter_sys=True)
        return
    if not sys.flags.safe_path:
        sys.path[0] = str(Path(options.program).resolve().parent)
    runpy.run_path(options.program, run_name="__main__")


if __name__ == "__main__":
    main()
