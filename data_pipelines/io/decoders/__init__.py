"""From a file's bytes to pixels, in any format."""
