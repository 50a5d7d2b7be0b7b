"""`python -m benchmarks.mvtec_table14`: the main job, and short for `benchmarks mvtec_table14`."""

import sys

from benchmarks import cli
from benchmarks.tables.autoencoder import TABLE_14

if __name__ == "__main__":
    sys.exit(cli.main([TABLE_14], sys.argv[1:]))
