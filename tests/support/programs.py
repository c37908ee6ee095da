"""The real programs that `make programs` installs."""

import os
import shutil
from pathlib import Path

from tests.support.outside import need

TOOLS = Path(__file__).parents[2] / ".tools"
PATH = ":".join((f"{TOOLS}/node/bin", f"{TOOLS}/npm/node_modules/.bin", os.environ["PATH"]))


def program(name):
    """Run it with `PATH`, which has the Node that it needs."""
    need(name, found := shutil.which(name, path=PATH))
    return found


def python_of(name):
    """The interpreter of a program that has a venv of its own."""
    need(name, any((TOOLS / name / "bin").glob(f"{name}*")))
    return TOOLS / name / "bin/python"
