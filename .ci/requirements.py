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
    if sys.argv[1] != "lowest" and requirement.startswith("imbalanced-learn"):
        continue  # it would hold scikit-learn back, so its tests are skipped there
    print(requirement.replace(">=", "==") if sys.argv[1] == "lowest" else requirement)
