"""Functions of images that run under `jit`."""
