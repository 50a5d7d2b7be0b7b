"""`python -m benchmarks.mvtec_table14`: the main job, and short for `benchmarks mvtec_table14`."""

import sys

from benchmarks import harness
from benchmarks.tables.accuracy import TABLE_14

if __name__ == "__main__":
    sys.exit(harness.main([TABLE_14], sys.argv[1:]))
