"""Functions of images: patches, crops, wavelets, resampling and Fourier-Mellin matching."""
