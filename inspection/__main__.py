"""`python -m inspection`, the same as `flawbench`."""

import sys

from inspection.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
