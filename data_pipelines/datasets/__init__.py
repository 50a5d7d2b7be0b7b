"""Data sets: their layouts, splits and downloads."""
