"""What the commands print and write."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from cigopt.errors import InputError


def complain(error: Exception | str) -> None:
    """One line on standard error."""
    print(f"cigopt: {error}", file=sys.stderr)


def require_writable(option: str, path: Path | None, source: Path | None = None) -> None:
    """Refuse, before any work is done, a path that has no folder or is the file being read."""
    if path is None:
        return
    if not path.parent.is_dir():
        raise InputError(f"{option}: the folder {path.parent} does not exist")
    if source is not None and path.exists() and source.exists() and path.samefile(source):
        raise InputError(f"{option}: {path} is the data file, which would be overwritten")


def show(result: Any, given: argparse.Namespace, text: str | None = None) -> None:
    """Print `result` as text, or as strict JSON."""
    if given.json:
        text = json.dumps(result.to_dict(), indent=2, allow_nan=False)
    # A terminal or a pipe may be in an encoding that lacks a letter of some label.
    encoding = sys.stdout.encoding or "utf-8"
    print((text or repr(result)).encode(encoding, "backslashreplace").decode(encoding))
