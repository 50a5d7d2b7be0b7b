"""The process and its devices: distribution, timing, progress and cache keys."""
