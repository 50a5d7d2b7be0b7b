"""The files that `predict` and `evaluate` write."""
