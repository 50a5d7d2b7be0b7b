"""The built-in synthetic data set, which lets every command run without a download."""
