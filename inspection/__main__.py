"""`python -m inspection`, the same as `flawbench`."""

import sys

from inspection.command.main import main

if __name__ == "__main__":
    sys.exit(main())
