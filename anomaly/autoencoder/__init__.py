"""The Simple and Inception autoencoders, with or without clustered latents."""
