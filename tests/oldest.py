"""Prints each lower bound of pyproject.toml as an exact version, for pip's --constraint."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = [
    own for name, own in project["optional-dependencies"].items() if name not in ("test", "lint", "bench")
]
for requirement in chain(project["dependencies"], *extras):
    print("==".join(re.match(r"([\w-]+).*?>=([\d.]+)", requirement).groups()))
