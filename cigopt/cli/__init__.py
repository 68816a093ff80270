"""The `cigopt` command. docs/command-line.md lists its exit statuses."""

import argparse
import traceback
from collections.abc import Sequence

from cigopt import __version__
from cigopt.cli import analyses, options, problems
from cigopt.cli.output import complain
from cigopt.errors import Error


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    parser = argparse.ArgumentParser(
        prog="cigopt", description="How far a likelihood result can be trusted."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    options.add_commands(commands)
    commands.choices["audit"].set_defaults(run=analyses.run_audit)
    commands.choices["sensitivity"].set_defaults(run=analyses.run_sensitivity)
    commands.choices["shrink"].set_defaults(run=analyses.run_shrink)
    problems.add_commands(commands)
    given = parser.parse_args(arguments)
    try:
        return int(given.run(given))
    except (Error, OSError) as error:
        complain(error)
    except Exception:  # Python's own status for this is 1, which a script would take for a verdict.
        traceback.print_exc()
    return int(given.failure)
