"""AnoGAN (Schlegl et al. 2017): a patch is compared with the closest one that a GAN can draw."""
