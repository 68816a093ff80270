"""Starting Python and importing the package."""

import os
import subprocess
import sys

from tests.benchmarks.harness import Job


def _importing(module):
    # An installed package has its bytecode, so this one must be allowed to write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", f"import {module}"]
    return lambda: subprocess.run(command, env=environment, check=True).returncode


def jobs():
    yield Job("import", _importing("cigopt"), _importing("cvxpy"), "import cvxpy", 1 / 1.2)
