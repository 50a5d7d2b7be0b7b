"""Tables, as declarations over cached runs."""

import importlib.util
import sys

# `python -m` searches the working folder first, and these are natural names for a user's files.
for _name in ("anomaly", "classifiers", "data_pipelines", "inspection"):
    if (_found := importlib.util.find_spec(_name)) and not _found.submodule_search_locations:
        sys.exit(f"error: {_found.origin} hides flawbench's package {_name}; rename it")
