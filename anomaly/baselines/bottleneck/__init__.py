"""The bottleneck autoencoder (Bergmann et al. 2019), trained and read with SSIM or with L2."""
