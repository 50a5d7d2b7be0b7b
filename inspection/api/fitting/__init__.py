"""`fit`, and each of its steps."""
