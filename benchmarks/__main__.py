"""`python -m benchmarks [ID ...]`: every table, or those named."""

import sys

from benchmarks import cli
from benchmarks.tables import TABLES

if __name__ == "__main__":
    sys.exit(cli.main(TABLES, sys.argv[1:]))
