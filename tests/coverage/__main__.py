"""`make coverage`, or `make coverage STUDIES="module ..."`: print each study's Markdown tables.

Each module of this folder has a `study(share, jobs)` that prints them. `share` scales its number of
samples, so that a test can run a quick one.
"""

import argparse
import pkgutil
from importlib import import_module
from pathlib import Path

parser = argparse.ArgumentParser(prog="python -m tests.coverage")
parser.add_argument("studies", nargs="*")
parser.add_argument("--share", type=float, default=1.0, help="of the usual number of samples")
parser.add_argument("--jobs", type=int, default=2)
given = parser.parse_args()
found = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
for name in given.studies or [name for name in found if not name.startswith("_")]:
    module = import_module(f"tests.coverage.{name}")
    print(f"\n### {module.__doc__.splitlines()[0].rstrip('.')}\n")
    module.study(given.share, given.jobs)
