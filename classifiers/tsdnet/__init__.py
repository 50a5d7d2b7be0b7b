"""TSDNet: a small CNN that judges windows of an image's wavelet sub-bands."""
