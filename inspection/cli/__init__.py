"""The `flawbench` command, and what all command lines share."""
