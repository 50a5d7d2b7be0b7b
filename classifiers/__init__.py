"""Methods that learn from labelled defects. Pure: no flags, prints or files."""
