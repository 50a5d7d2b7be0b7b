"""AnoGAN (Schlegl et al. 2017): a patch is compared with a GAN's closest sample."""
