"""Prints the oldest release of each dependency that pyproject.toml admits, as requirements."""

from pathlib import Path

import tomli
from packaging.requirements import Requirement

project = tomli.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
for line in [*project["dependencies"], *project["optional-dependencies"]["torch"]]:
    requirement = Requirement(line)
    if requirement.marker is None or requirement.marker.evaluate():
        for bound in requirement.specifier:
            if bound.operator == ">=":
                print(f"{requirement.name}=={bound.version}")
