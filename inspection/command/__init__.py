"""The `flawbench` command."""
