"""Our own method: an autoencoder that removes drawn defects, and a head that outlines them."""
