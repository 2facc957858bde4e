"""Prints what building and testing need, one requirement a line: "lowest" or "newest"."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = settings["project"]
for requirement in (
    *settings["build-system"]["requires"],
    *project["dependencies"],
    *project["optional-dependencies"]["test"],
):
    print(requirement.replace(">=", "==") if sys.argv[1] == "lowest" else requirement)
if sys.argv[1] == "lowest":
    print("imbalanced-learn")  # elsewhere it would hold scikit-learn back, so its tests are skipped
