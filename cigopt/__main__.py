"""`python -m cigopt` is the `cigopt` command."""

import sys

from cigopt.cli import main

if __name__ == "__main__":
    sys.exit(main())
