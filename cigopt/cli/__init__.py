"""The `cigopt` command. docs/command-line.md lists its exit statuses."""

import traceback
from collections.abc import Sequence
from pkgutil import resolve_name

from cigopt.cli import options
from cigopt.cli.output import complain
from cigopt.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    given = options.parser().parse_args(arguments)
    try:
        return int(resolve_name(given.run)(given))  # Only this command's modules are imported.
    except (Error, OSError) as error:
        complain(error)
    except Exception:  # Python's own status for this is 1, which a script would take for a verdict.
        traceback.print_exc()
    return int(given.failure)
