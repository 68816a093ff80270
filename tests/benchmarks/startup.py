"""Starting Python and importing the package."""

import os
import subprocess
import sys

from tests.benchmarks.harness import Job


def _running(code):
    # An installed package has its bytecode, so this one must be allowed to write it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, "-c", code]
    return lambda: subprocess.run(command, env=environment, check=True).returncode


def jobs():
    peer = _running("import cvxpy")
    yield Job("import cigopt", _running("import cigopt"), peer, "import cvxpy", 1 / 1.2)
    yield Job("the same, using every name", _running("from cigopt import *"), peer, "import cvxpy")
