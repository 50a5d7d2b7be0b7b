"""Methods that learn from good images only. Pure: no flags, prints or files."""
