"""`python -m benchmarks [ID ...]`: every table, or those named."""

import sys

from benchmarks import harness, mvtec_table14

TABLES = (mvtec_table14.TABLE,)

if __name__ == "__main__":
    sys.exit(harness.main(TABLES, sys.argv[1:]))
